// The settings of a module: `pepr` in its package.json.
import { compileSchema, formatPath } from '../base/schema.js';
import type { Permission } from '../contract/install.js';

interface Ignoring {
  alwaysIgnore?: { namespaces?: string[] };
}

/** The keys that usher reads. The others are about Pepr's own build and install. */
export interface ModuleConfig extends Ignoring {
  uuid: string;
  /** `reject`, `audit` or `ignore`. */
  onError?: string;
  webhookTimeout?: number;
  admission?: Ignoring;
  watch?: Ignoring;
  /** Namespaces with a failure policy of their own. */
  additionalWebhooks?: { namespace: string; failurePolicy: string }[];
  env?: Record<string, string | number | boolean | null>;
  rbac?: Partial<Permission>[];
  includedFiles?: string[];
}

const texts = { type: 'array', items: { type: 'string' } };
const fields = (properties: object, required: string[] = []): object => ({ type: 'object', properties, required });
const ignoring = { alwaysIgnore: fields({ namespaces: texts }) };

export const MODULE_SCHEMA = fields(
  {
    uuid: { type: 'string', minLength: 1 },
    onError: { enum: ['reject', 'audit', 'ignore'] },
    webhookTimeout: { type: 'integer', minimum: 1, maximum: 30 },
    ...ignoring,
    admission: fields(ignoring),
    watch: fields(ignoring),
    additionalWebhooks: {
      type: 'array',
      items: fields({ namespace: { type: 'string' }, failurePolicy: { enum: ['Fail', 'Ignore'] } }, [
        'namespace',
        'failurePolicy',
      ]),
    },
    env: { type: 'object' },
    rbac: { type: 'array', items: fields({ apiGroups: texts, resources: texts, verbs: texts, resourceNames: texts }) },
    includedFiles: texts,
  },
  ['uuid'],
);

export function checkedConfig(given: unknown): ModuleConfig {
  if (!given) throw new Error('package.json has no "pepr"; pass PeprModule the file that has it');
  // As in Pepr, a setting that is null is not set.
  const config: unknown = JSON.parse(JSON.stringify(given, (_, value: unknown) => value ?? undefined));
  const [problem] = compileSchema(MODULE_SCHEMA)(config);
  if (problem) throw new Error(`package.json: ${formatPath(['pepr', ...problem.path])}: ${problem.message}`);
  return config as ModuleConfig;
}

/** The namespaces that a module's reviews or its watches leave out. */
export function ignoredNamespaces(config: ModuleConfig, part: 'admission' | 'watch'): string[] {
  const ofBoth = config.alwaysIgnore?.namespaces;
  const listed = ofBoth?.length ? ofBoth : (config[part]?.alwaysIgnore?.namespaces ?? []);
  const added = process.env.PEPR_ADDITIONAL_IGNORED_NAMESPACES?.split(',').map((name) => name.trim()) ?? [];
  // Pepr's webhooks skip its own namespace, and its watches do not.
  const own = part === 'admission' ? ['pepr-system'] : [];
  return [...new Set([...own, ...listed, ...added.filter(Boolean)])];
}

/** What `*` stands for among the verbs. It leaves out those that lead to more rights, such as `escalate`. */
const ORDINARY_VERBS = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'];

/** Whether a rule of `rbac` names its groups and resources. usher's RBAC has no wildcard and no rule on URLs. */
export function isGrantable(rule: Partial<Permission>): rule is Permission {
  const { apiGroups, resources, verbs } = rule;
  if (!apiGroups?.length || !resources?.length || !verbs?.length) return false;
  return ![...apiGroups, ...resources].some((name) => name.includes('*'));
}

export function permissionsIn({ rbac = [] }: ModuleConfig): Permission[] {
  return rbac.filter(isGrantable).map(({ apiGroups, resources, verbs, resourceNames }) => ({
    apiGroups,
    resources,
    verbs: verbs.flatMap((verb) => (verb === '*' ? ORDINARY_VERBS : verb)),
    ...(resourceNames?.length && { resourceNames }),
  }));
}

/** The module that set each variable. A module that is loaded again may change its own. */
const setters = new Map<string, string | undefined>();

/** Sets the variables of `env`, as Pepr's Deployment does. One that the process was started with wins. */
export function setVariables({ uuid, env = {} }: Partial<ModuleConfig>): void {
  for (const [name, given] of Object.entries(env)) {
    const value = String(given ?? '');
    const isPreset = process.env[name] !== undefined && !setters.has(name);
    // Pepr drops PEPR_WATCH_MODE too. It would turn a replica into one that answers no reviews.
    if (isPreset || name === 'PEPR_WATCH_MODE') continue;
    if (setters.has(name) && setters.get(name) !== uuid && process.env[name] !== value) {
      throw new Error(`package.json: pepr.env.${name}: the module ${setters.get(name)} has another value; use one`);
    }
    process.env[name] = value;
    setters.set(name, uuid);
  }
}
