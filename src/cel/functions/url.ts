// URLs as Go reads them. JavaScript's URL would repair and normalise what a policy is meant to see as written.
import { isIPv6 } from 'node:net';
import { fail, spend, spendOnText } from '../budget.js';
import { Opaque, type Functions, type Value } from '../values.js';

interface Parts {
  scheme: string;
  host: string;
  path: string;
  query: string;
}
type Url = Opaque<string, Parts>;

const BAD_ESCAPE = /%(?![0-9a-f]{2})/i;
const USER = /^[-\w.:~!$&'()*+,;=%@]*$/;
const HOST = /^[-\w.:~!$&'()*+,;=%[\]<>"\u0080-\uffff]*$/;
const ESCAPED_PATH = /^[-\w.:~!$&'()*+,;=%[\]@/]*$/;

function cut(text: string, separator: string): [string, string] {
  const index = text.indexOf(separator);
  return index < 0 ? [text, ''] : [text.slice(0, index), text.slice(index + 1)];
}

/** The bytes of a text with its escapes undone, as a string that has one character for each byte. */
function bytesOf(text: string): string {
  const bytes = Buffer.from(text).toString('latin1');
  // Each byte may have to be unescaped here, or escaped by the caller.
  spend(1 + bytes.length / 2);
  return bytes.replace(/%([0-9a-f]{2})/gi, (_escape, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}
const decode = (text: string): string => Buffer.from(bytesOf(text), 'latin1').toString();

function isAuthority(user: string, host: string): boolean {
  if (!USER.test(user) || !HOST.test(host) || BAD_ESCAPE.test(`${user} ${host}`)) return false;
  // Only bytes beyond ASCII may be escaped, and the % before a zone.
  if (/%(?!25)[0-7]/.test(host)) return false;
  if (!host.includes('[')) return !host.includes(':') || /^:\d*$/.test(host.slice(host.lastIndexOf(':')));
  return isIPv6(decode(/^\[([^\]]*)\](:\d*)?$/.exec(host)?.[1] ?? ''));
}

/** With `asRequest`, reads the text as the target of an HTTP request: `//a/b` is then a path, and `#` is not special. */
function parse(text: string, asRequest: boolean): Parts | undefined {
  const [reference, fragment] = asRequest ? [text, ''] : cut(text, '#');
  if (/[^ -~\u0080-\uffff]/.test(reference) || BAD_ESCAPE.test(fragment)) return undefined;
  if (reference === '*') return { scheme: '', host: '', path: '*', query: '' };
  const [prefix = '', name = ''] = /^([a-z][a-z\d+.-]*):/i.exec(reference) ?? [];
  const [rest, query] = cut(reference.slice(prefix.length), '?');
  const parts = { scheme: name.toLowerCase(), host: '', path: '', query };
  if (!rest.startsWith('/')) return name ? parts : undefined;

  const hasAuthority = rest.startsWith('//') && (name !== '' || (!asRequest && !rest.startsWith('///')));
  const [authority] = hasAuthority ? cut(rest.slice(2), '/') : [''];
  const at = authority.lastIndexOf('@');
  const [host, path] = [authority.slice(at + 1), hasAuthority ? rest.slice(2 + authority.length) : rest];
  if (!isAuthority(authority.slice(0, Math.max(at, 0)), host) || BAD_ESCAPE.test(path)) return undefined;
  return { ...parts, host: decode(host), path };
}

export const isUrl = (text: string): boolean => parse(text, true) !== undefined;

function url(text: string): Url {
  const parts = parse(text, true) && parse(text, false);
  if (!parts) fail(`URL parse error during conversion from string: ${JSON.stringify(text)} is no absolute URL or path`);
  return new Opaque('URL', parts.scheme + text.slice(parts.scheme.length), parts);
}

function escapedPath({ path }: Parts): string {
  if (ESCAPED_PATH.test(path)) return path;
  const escape = (byte: string): string => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;
  return bytesOf(path).replace(/[^-\w.~$&+,/:;=@]/g, escape);
}

function queryOf({ query }: Parts): Map<string, string[]> {
  const values = new Map<string, string[]>();
  for (const pair of query.split('&')) {
    if (pair === '' || pair.includes(';') || BAD_ESCAPE.test(pair)) continue;
    const [key = '', value = ''] = cut(pair.replaceAll('+', ' '), '=').map(decode);
    if (!values.has(key)) values.set(key, []);
    values.get(key)!.push(value);
  }
  return values;
}

const PORT = /:(\d*)$/;

/** Makes a method that reads a part of a URL, and charges for the URL's length. */
function reading(read: (parts: Parts) => Value): (url: Url) => Value {
  return ({ identity, detail }) => {
    spendOnText(identity.length);
    return read(detail);
  };
}

export const URLS: Functions = {
  'url(string): dyn': url,
  'isURL(string): bool': isUrl,
  'URL.getScheme(): string': reading(({ scheme }) => scheme),
  'URL.getHost(): string': reading(({ host }) => host),
  'URL.getHostname(): string': reading(({ host }) => host.replace(PORT, '').replace(/^\[(.*)\]$/, '$1')),
  'URL.getPort(): string': reading(({ host }) => PORT.exec(host)?.[1] ?? ''),
  'URL.getEscapedPath(): string': reading(escapedPath),
  'URL.getQuery(): dyn': reading(queryOf),
};
