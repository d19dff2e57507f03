// Where a registry answers, and which hosts the options open to this handler.
import { OptionError, parseImage, type Behaviour } from '../../../src/sdk.js';
import type { Options } from '../options.js';
import type { ImageRule } from '../rules.js';

const DOCKER_HUB = { name: 'docker.io', api: 'registry-1.docker.io' };

export interface Hosts extends Required<Pick<Behaviour, 'allowedHosts' | 'plainHttpHosts'>> {
  /** The registries that the options spell out. Any other may be a tenant's own. */
  named: string[];
  /** The scheme and host at which the registry of this name answers. */
  originOf(this: void, registry: string): string;
}

/** A registry that a rule spells out is opened, on its own port. One that only a `*` covers is not. */
export function hostsOf({ plainHttp, allowedHosts }: Options, rules: ImageRule[]): Hosts {
  const plain = plainHttp.map((written, index) => {
    // Parse a made-up name to get the host's usual spelling. If the path changes, the text was read as no host.
    const image = parseImage(`${written}/a/b`);
    if (image?.path === 'a/b') return image.host;
    throw new OptionError(['plainHttp', index], 'must be a registry as an image names it, such as registry.corp:5000');
  });
  const inRules = rules.flatMap(({ patterns }) => patterns).map(({ host }) => host);
  const secure = inRules.filter((host) => !host.includes('*') && !plain.includes(host));
  return {
    named: [...plain, ...secure],
    allowedHosts: [...new Set(secure.map((host) => withPort(apiHostOf(host), 443))), ...allowedHosts],
    plainHttpHosts: plain.map((host) => withPort(host, 80)),
    originOf: (registry) => (plain.includes(registry) ? `http://${registry}` : `https://${apiHostOf(registry)}`),
  };
}

const apiHostOf = (registry: string): string => (registry === DOCKER_HUB.name ? DOCKER_HUB.api : registry);

const withPort = (host: string, port: number): string => (/:\d+$/.test(host) ? host : `${host}:${port}`);
