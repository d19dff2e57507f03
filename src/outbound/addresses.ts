import { createRequire } from 'node:module';
import { isIP } from 'node:net';
import type Ipaddr from 'ipaddr.js';
import type { OutboundPolicy } from '../contract/fetch.js';

type Address = Ipaddr.IPv4 | Ipaddr.IPv6;
type Network = [Address, number];

const HOST_PATTERN = /^(\*\.)?([a-z0-9_][-a-z0-9_]*\.)*[a-z][-a-z0-9_]*\.?$/i;
const GLOBAL_IPV6 = '2000::/3';
const NAT64 = '64:ff9b::/96';
/** Azure serves a machine's configuration from this address, although it lies in a public range. */
const AZURE_PLATFORM = '168.63.129.16';

const RANGE_NAMES: Record<string, string> = {
  loopback: 'loopback',
  private: 'private',
  uniqueLocal: 'private',
  linkLocal: 'link-local',
  carrierGradeNat: 'carrier-grade NAT',
  multicast: 'multicast',
  unspecified: 'unspecified',
};

let library: typeof Ipaddr | undefined;

/** ipaddr.js, loaded on first use: every command reads the configuration, but few configurations name an address. */
function ipaddr(): typeof Ipaddr {
  library ??= createRequire(import.meta.url)('ipaddr.js') as typeof Ipaddr;
  return library;
}

/** Decides which hosts and addresses may be reached. It resolves and connects to nothing itself. */
export class AddressGuard {
  readonly #names: string[];
  readonly #networks: Network[];
  readonly #confined: boolean;

  constructor({ allowedHosts = [], onlyAllowedHosts = false }: OutboundPolicy) {
    this.#names = allowedHosts.filter((entry) => HOST_PATTERN.test(entry)).map(canonicalName);
    this.#networks = allowedHosts.map(networkOf).filter((network) => network !== undefined);
    this.#confined = onlyAllowedHosts;
  }

  /** Why `host` is refused whatever it resolves to. Such a name is not even sent to a DNS server. */
  whyHostIsRefused(host: string): string | undefined {
    return this.#confined && this.#networks.length === 0 && !this.#listsName(host) ? notListed(host) : undefined;
  }

  /** Why `host` may not be reached at `address`. The reason does not give the address of a name away. */
  whyAddressIsRefused(host: string, address: string): string | undefined {
    const parsed = destinationOf(address);
    if (this.#listsName(host) || this.#networks.some((network) => isIn(parsed, network))) return undefined;
    if (this.#confined) return notListed(host);
    const range = internalRangeOf(parsed);
    return range && `${host} is an internal address (${range}); ${REMEDY}`;
  }

  /** Whether `host` is listed as it is written: a name as a name, and an address as an address or in a network. */
  lists(host: string): boolean {
    return isIP(host) ? this.#networks.some((network) => isIn(destinationOf(host), network)) : this.#listsName(host);
  }

  #listsName(host: string): boolean {
    const name = canonicalName(host);
    return this.#names.some((entry) => (entry.startsWith('*.') ? name.endsWith(entry.slice(1)) : name === entry));
  }
}

/** Whether `entry` can stand in `allowedHosts`. */
export function isHostOrNetwork(entry: string): boolean {
  return HOST_PATTERN.test(entry) || networkOf(entry) !== undefined;
}

/** The host and the port of an entry in a handler's own lists. `undefined` if it is not valid. */
export function parseOwnHost(entry: string): { host: string; port?: number } | undefined {
  if (isHostOrNetwork(entry)) return { host: entry };
  const [, bracketed, bare, port] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? [];
  const host = bracketed ?? bare ?? '';
  return isHostOrNetwork(host) ? { host, port: port === undefined ? undefined : Number(port) } : undefined;
}

/** The entries that hold for `port`, without their ports: those that name it, and those that name none. */
export function entriesForPort(entries: string[], port: number): string[] {
  return entries.map(parseOwnHost).flatMap((entry) => (entry && (entry.port ?? port) === port ? [entry.host] : []));
}

const REMEDY = 'an administrator can add it to outbound.allowedHosts in usher.yaml';

function notListed(host: string): string {
  return `${host} is not an allowed host; ${REMEDY}`;
}

function canonicalName(host: string): string {
  return host.toLowerCase().replace(/\.$/, '');
}

function networkOf(entry: string): Network | undefined {
  // Check the address with Node, because ipaddr.js also takes spellings such as 010.1, which do not mean what they seem
  // to.
  const version = isIP(entry.split('/')[0]!);
  const cidr = entry.includes('/') ? entry : `${entry}/${version === 4 ? 32 : 128}`;
  return version !== 0 && ipaddr().isValidCIDR(cidr) ? ipaddr().parseCIDR(cidr) : undefined;
}

/** Where an address really leads: for an IPv4-mapped or NAT64 one, to the IPv4 address inside it. */
function destinationOf(address: string): Address {
  const parsed = ipaddr().process(address);
  return isIn(parsed, ipaddr().parseCIDR(NAT64)) ? ipaddr().fromByteArray(parsed.toByteArray().slice(12)) : parsed;
}

function isIn(address: Address, [base, bits]: Network): boolean {
  return address.kind() === base.kind() && address.match(base, bits);
}

function internalRangeOf(address: Address): string | undefined {
  const range = address.range();
  const isRoutable =
    address.kind() === 'ipv4' ? address.toString() !== AZURE_PLATFORM : isIn(address, ipaddr().parseCIDR(GLOBAL_IPV6));
  return range === 'unicast' && isRoutable ? undefined : (RANGE_NAMES[range] ?? 'reserved');
}
