import type { OutboundPolicy } from '../contract/fetch.js';
import type { Behaviour } from '../contract/handler.js';
import type { Problem } from '../base/schema.js';
import { isHostOrNetwork, parseOwnHost } from './addresses.js';

/** The JSON Schema of `outbound` in `usher.yaml`. */
export const OUTBOUND_SCHEMA = {
  type: ['object', 'null'],
  description: 'Where handlers may send HTTP requests. By default: to public hosts, over HTTPS.',
  additionalProperties: false,
  properties: {
    allowedHosts: {
      type: 'array',
      description: 'Host names, *.suffix patterns, addresses and CIDRs that may be reached although they are internal.',
      items: { type: 'string' },
    },
    onlyAllowedHosts: { type: 'boolean', description: 'Refuse public hosts too, unless they are listed.' },
    allowHttp: { type: 'boolean', description: 'Permit http:// beside https://.' },
  },
};

/** The mistakes that the schema cannot express. */
export function problemsOfOutbound(policy: OutboundPolicy | null | undefined): Problem[] {
  const message = 'must be a host name, *.suffix, address or CIDR, with no scheme, port or path';
  return (policy?.allowedHosts ?? []).flatMap((entry, index) =>
    isHostOrNetwork(entry) ? [] : [{ path: ['outbound', 'allowedHosts', index], message }],
  );
}

/** The mistakes in the hosts that a handler opens to itself. */
export function problemsOfOwnHosts(behaviour: Behaviour): Problem[] {
  const rule = 'must be a host name, *.suffix, address or CIDR, with or without a port';
  return (['allowedHosts', 'plainHttpHosts'] as const).flatMap((field) =>
    (behaviour[field] ?? []).flatMap((entry, index) =>
      parseOwnHost(entry) ? [] : [{ path: [field, index], message: `${JSON.stringify(entry)} ${rule}` }],
    ),
  );
}
