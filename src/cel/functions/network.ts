// IP addresses and CIDR ranges.
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { fail, spend } from '../budget.js';
import { Opaque, type Functions } from '../values.js';

type Address = ipaddr.IPv4 | ipaddr.IPv6;
type Ip = Opaque<string, Address>;
type Cidr = Opaque<string, [Address, number]>;

/** Parsing an address takes about as long as this many other steps. */
const PARSE_STEPS = 10;

const ipOf = (address: Address): Ip => new Opaque('IP', address.toString(), address);
const cidrOf = (address: Address, bits: number): Cidr =>
  new Opaque('CIDR', `${address.toString()}/${bits}`, [address, bits]);

/** Like Kubernetes, refuses leading zeros, a zone, and an IPv4 address that is mapped into IPv6. */
function parseAddress(text: string): Address | undefined {
  spend(PARSE_STEPS);
  if (!isIP(text) || text.includes('%')) return undefined;
  // ipaddr.js would take ::1.2.3.4 for ::ffff:1.2.3.4.
  const address = ipaddr.parse(text.replace(/^::(?=\d+\.)/, '0::'));
  return address instanceof ipaddr.IPv6 && address.isIPv4MappedAddress() ? undefined : address;
}

function parseCidr(text: string): Cidr | undefined {
  const [, host = '', bits] = /^([^/]*)\/(0|[1-9]\d*)$/.exec(text) ?? [];
  const address = parseAddress(host);
  return address && Number(bits) <= address.toByteArray().length * 8 ? cidrOf(address, Number(bits)) : undefined;
}

const ip = (text: string): Ip =>
  ipOf(parseAddress(text) ?? fail(`IP Address ${JSON.stringify(text)} parse error during conversion from string`));
const cidr = (text: string): Cidr =>
  parseCidr(text) ?? fail(`network address ${JSON.stringify(text)} parse error during conversion from string`);

const within = (address: Address, [network, bits]: [Address, number]): boolean =>
  address.kind() === network.kind() && address.match(network, bits);

const containsIp = (outer: Cidr, { detail }: Ip): boolean => within(detail, outer.detail);
const containsCidr = (outer: Cidr, { detail: [address, bits] }: Cidr): boolean =>
  bits >= outer.detail[1] && within(address, outer.detail);

function inRanges(...texts: string[]): (ip: Ip) => boolean {
  const ranges = texts.map((text) => ipaddr.parseCIDR(text));
  return ({ detail }) => ranges.some((range) => within(detail, range));
}

const UNSPECIFIED = ['0.0.0.0/32', '::/128'];
const LOOPBACK = ['127.0.0.0/8', '::1/128'];
const LINK_LOCAL = ['169.254.0.0/16', 'fe80::/10'];
const isSpecial = inRanges(...UNSPECIFIED, ...LOOPBACK, ...LINK_LOCAL, '224.0.0.0/4', 'ff00::/8', '255.255.255.255/32');

/** The range with all bits after its prefix set to zero. */
function masked({ detail: [address, bits] }: Cidr): Cidr {
  const keep = (byte: number, index: number): number => byte & (0xff00 >> Math.max(0, Math.min(8, bits - index * 8)));
  return cidrOf(ipaddr.fromByteArray(address.toByteArray().map(keep)), bits);
}

export const NETWORK: Functions = {
  'ip(string): dyn': ip,
  'isIP(string): bool': (text: string) => parseAddress(text) !== undefined,
  'ip::isCanonical(string): bool': (text: string) => ip(text).identity === text,
  'string(IP): string': ({ identity }: Ip) => identity,
  'IP.family(): int': ({ detail }: Ip) => (detail.kind() === 'ipv4' ? 4n : 6n),
  'IP.isUnspecified(): bool': inRanges(...UNSPECIFIED),
  'IP.isLoopback(): bool': inRanges(...LOOPBACK),
  'IP.isLinkLocalUnicast(): bool': inRanges(...LINK_LOCAL),
  'IP.isLinkLocalMulticast(): bool': ({ identity }: Ip) => /^(224\.0\.0\.|ff.2:)/.test(identity),
  'IP.isGlobalUnicast(): bool': (value: Ip) => !isSpecial(value),
  'cidr(string): dyn': cidr,
  'isCIDR(string): bool': (text: string) => parseCidr(text) !== undefined,
  'string(CIDR): string': ({ identity }: Cidr) => identity,
  'CIDR.containsIP(IP): bool': containsIp,
  'CIDR.containsIP(string): bool': (outer: Cidr, text: string) => containsIp(outer, ip(text)),
  'CIDR.containsCIDR(CIDR): bool': containsCidr,
  'CIDR.containsCIDR(string): bool': (outer: Cidr, text: string) => containsCidr(outer, cidr(text)),
  'CIDR.ip(): dyn': ({ detail: [address] }: Cidr) => ipOf(address),
  'CIDR.prefixLength(): int': ({ detail: [, bits] }: Cidr) => BigInt(bits),
  'CIDR.masked(): dyn': masked,
};
