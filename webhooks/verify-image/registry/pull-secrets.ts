// Finds the logins for a repository in pull Secrets. The matching follows the kubelet's.
import {
  isRecord,
  kinds,
  matchesImage,
  parseImagePattern,
  type Cluster,
  type ImageName,
  type KubeObject,
  type Watch,
} from '../../../src/sdk.js';

interface Secret extends KubeObject {
  data?: Record<string, string>;
}

export type SecretWatch = Watch<Secret>;

/** One entry of a pull Secret. */
interface Login {
  /** Any label of it may hold `*`. */
  host: string;
  /** What the path of a repository must start with. */
  pathPrefix: string;
  /** The value of an `Authorization` header. */
  basic: string;
}

/** What the configured Secrets hold. */
export interface Keyring {
  logins: Login[];
  /** Why a Secret gave nothing. These never quote its data. */
  problems: string[];
}

/** A watch on one Secret, so that usher's RBAC names it and no other. */
export function watchOnSecret(namespace: string, name: string): SecretWatch {
  return { ...(kinds.Secret as SecretWatch), namespace, name, optional: true };
}

export async function readKeyring(watches: SecretWatch[], cluster: Cluster): Promise<Keyring> {
  const keyring: Keyring = { logins: [], problems: [] };
  for (const watch of watches) {
    // A list is answered from memory even if the Secret is missing, so it works after the review has ended.
    const [secret] = await cluster.list(watch);
    const entries = secret && entriesOf(secret);
    if (entries) {
      keyring.logins.push(...Object.entries(entries).flatMap(([key, entry]) => loginOf(key, entry) ?? []));
    } else {
      const problem = secret ? 'holds no valid .dockerconfigjson' : 'was not found';
      keyring.problems.push(`the Secret ${watch.namespace}/${watch.name} ${problem}`);
    }
  }
  return keyring;
}

/** The `Authorization` headers to try for a repository, the most specific first. */
export function loginsFor({ logins }: Keyring, image: ImageName): string[] {
  const fitting = logins
    .filter(({ host, pathPrefix }) => coversHost(host, image) && image.path.startsWith(pathPrefix))
    .sort((a, b) => Number(b.host === image.host) - Number(a.host === image.host) || byLongerPrefix(a, b));
  return [...new Set(fitting.map(({ basic }) => basic))];
}

const byLongerPrefix = (a: Login, b: Login): number => b.pathPrefix.length - a.pathPrefix.length;

/** A `*` stands for one label or a part of it, and never for the port. */
function coversHost(host: string, image: ImageName): boolean {
  const shapeOf = (name: string): string => `${name.split('.').length} ${/:\d+$/.exec(name)?.[0]}`;
  return shapeOf(host) === shapeOf(image.host) && matchesImage({ host, path: '*' }, image);
}

/** The entries of a Secret by registry, from either of Kubernetes' two types of pull Secret. */
function entriesOf({ data }: Secret): Record<string, unknown> | undefined {
  const config = decodeJson(data?.['.dockerconfigjson']);
  const entries = isRecord(config) ? config.auths : decodeJson(data?.['.dockercfg']);
  return isRecord(entries) ? entries : undefined;
}

function decodeJson(base64: string = ''): unknown {
  try {
    return JSON.parse(Buffer.from(base64, 'base64').toString().trim());
  } catch {
    // The error would quote the Secret.
    return undefined;
  }
}

function loginOf(key: string, entry: unknown): Login | undefined {
  const [, written, pathPrefix = ''] = /^(?:https?:\/\/)?([^/]+)(?:\/(?:v[12]\/)?(.*))?$/.exec(key) ?? [];
  // Parse a made-up name to get the host's usual spelling. If the path changes, the key was read as no host at all.
  const pattern = written ? parseImagePattern(`${written}/a/b`) : undefined;
  const userAndPassword = isRecord(entry) ? userAndPasswordOf(entry) : undefined;
  if (pattern?.path !== 'a/b' || !userAndPassword) return undefined;
  return { host: pattern.host, pathPrefix, basic: `Basic ${userAndPassword.toString('base64')}` };
}

function userAndPasswordOf({ auth, username, password }: Record<string, unknown>): Buffer | undefined {
  if (typeof auth === 'string' && auth) return Buffer.from(auth, 'base64');
  if (typeof username === 'string' && typeof password === 'string') return Buffer.from(`${username}:${password}`);
  return undefined;
}
