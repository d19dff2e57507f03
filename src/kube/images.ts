// Reads the names of images as container runtimes do, and matches them against patterns.
import { posix } from 'node:path';
import { matchesGlob } from '../base/glob.js';

/** The parts of an image's name, or of a pattern for such names. */
export interface ImageName {
  /** In lower case, with no trailing dot, and with a port unless that is 443. Docker Hub is `docker.io`. */
  host: string;
  /** The repository, such as `library/redis`. */
  path: string;
  tag?: string;
  digest?: string;
}

const DOCKER_HUB = 'docker.io';
const DOCKER_HUB_ALIASES = ['index.docker.io', 'registry-1.docker.io'];

/** Longer than any valid name with its tag and digest. */
const MAX_LENGTH = 1000;

const HOST = /^([a-z0-9-]+(\.[a-z0-9-]+)*|\[[a-f0-9:]+\])(:\d+)?$/;
const PATH_COMPONENT = /^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^[a-z0-9]+([+._-][a-z0-9]+)*:[a-fA-F0-9]{32,}$/;

/** An image's name in full, with the tag `latest` if it has neither tag nor digest. `undefined` if it is not valid. */
export function parseImage(text: string): ImageName | undefined {
  if (text.length > MAX_LENGTH) return undefined;
  const image = partsOf(text);
  if (!isValid(image)) return undefined;
  return image.tag === undefined && image.digest === undefined ? { ...image, tag: 'latest' } : image;
}

/** A pattern: an image's name in which any part may hold `*`. `undefined` if no image could match it. */
export function parseImagePattern(text: string): ImageName | undefined {
  const pattern = partsOf(text);
  const { host, path, tag, digest } = pattern;
  // Runtimes read `ghcr.io` as an image on Docker Hub, but whoever writes that means the registry.
  if (!text.includes('/') && path.includes('.')) return undefined;
  const fill = (part: string): string => part.replaceAll('*', '0');
  const sample = {
    host: fill(host),
    path: fill(path),
    tag: tag && fill(tag),
    digest: digest?.includes('*') ? undefined : digest,
  };
  return isValid(sample) ? pattern : undefined;
}

/** Compares part by part, so no `*` reaches from one part into another. A part that the pattern lacks may be any. */
export function matchesImage(pattern: ImageName, image: ImageName): boolean {
  return (
    matchesGlob(pattern.host, image.host) &&
    matchesGlob(pattern.path, image.path) &&
    matchesGlob(pattern.tag ?? '*', image.tag ?? '') &&
    matchesGlob(pattern.digest ?? '*', image.digest ?? '')
  );
}

/** Whether a name that is not valid could be meant for a repository that the pattern covers. */
export function mayMatchImage(pattern: ImageName, text: string): boolean {
  if (text.length > MAX_LENGTH) return true;
  const { host, path } = partsOf(text.trim());
  const tidyPath = posix.resolve('/', path.toLowerCase()).slice(1);
  return matchesGlob(pattern.host, host) && matchesGlob(pattern.path, tidyPath);
}

function partsOf(text: string): ImageName {
  const [named, digest] = splitAt(text, text.indexOf('@'));
  // A colon starts a tag only if no slash follows it.
  const colon = named.lastIndexOf(':');
  const [name, tag] = splitAt(named, colon > named.lastIndexOf('/') ? colon : -1);
  if (name === '*') return { host: '*', path: '*', tag, digest };

  const [first, rest] = splitAt(name, name.indexOf('/'));
  const hasHost = rest !== undefined && (/[.:A-Z]/.test(first) || first === 'localhost' || first === '*');
  const host = hasHost ? normalHost(first) : DOCKER_HUB;
  const path = hasHost ? rest : name;
  const isOfficial = host === DOCKER_HUB && !path.includes('/') && !path.startsWith('*');
  return { host, path: isOfficial ? `library/${path}` : path, tag, digest };
}

/** What is before the character at `index` and what is after it. With -1, the whole text and nothing. */
function splitAt(text: string, index: number): [string, string | undefined] {
  return index < 0 ? [text, undefined] : [text.slice(0, index), text.slice(index + 1)];
}

function normalHost(written: string): string {
  const host = written
    .toLowerCase()
    .replace(/:0+(?=\d+$)/, ':')
    .replace(/:443$/, '')
    .replace(/\.(?=$|:)/, '');
  return DOCKER_HUB_ALIASES.includes(host) ? DOCKER_HUB : host;
}

function isValid({ host, path, tag, digest }: ImageName): boolean {
  return (
    HOST.test(host) &&
    path.split('/').every((component) => PATH_COMPONENT.test(component)) &&
    (tag === undefined || TAG.test(tag)) &&
    (digest === undefined || DIGEST.test(digest))
  );
}
