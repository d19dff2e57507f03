// What `usher handlers` prints. All of it comes from the registry, so it is what the server would register.
import type { Handler } from '../contract/handler.js';
import type { Permission } from '../contract/install.js';
import { permissionsOf } from '../admission/permissions.js';
import type { Binding } from '../admission/binding.js';
import type { Group } from '../admission/groups.js';
import type { ConfiguredHandler, Registry } from '../admission/registry.js';
import { resourceName } from '../kube/resource.js';
import { NAMESPACE_NAME_LABEL, type LabelRequirement } from '../kube/selectors.js';
import { writeYaml } from '../base/yaml.js';

export interface HandlerListing {
  handler: Handler;
  /** How the handler is configured. Absent unless the configuration lists it. */
  configured?: ConfiguredHandler;
  /** A registry in which the handler runs. Absent if it cannot be set up with its example. */
  registry?: Registry;
  /** Only a built-in gets an example entry, since no other handler is listed by its name. */
  isBuiltIn: boolean;
}

/** The parts of a JSON Schema that are shown. */
interface OptionSchema {
  type?: string | string[];
  enum?: unknown[];
  description?: string;
  default?: unknown;
  required?: string[];
  properties?: Record<string, OptionSchema>;
  items?: OptionSchema;
  examples?: Record<string, unknown>[];
}

const DEPENDS = 'depends on its options';
const TYPE_NAMES: Record<string, string> = { object: 'map', array: 'list', string: 'text' };

export function exampleOptions({ options }: Handler): Record<string, unknown> {
  return (options as OptionSchema | undefined)?.examples?.[0] ?? {};
}

export function summariseHandlers(listings: HandlerListing[]): string {
  const blocks = listings.map((listing) => {
    const { handler, configured } = listing;
    const resources = rulesOf(listing).flatMap(({ binding }) => binding.matches.map(resourceName));
    const title = configured ? `${handler.name} (${configured.mode})` : handler.name;
    return [
      handler.description ? `${title}: ${handler.description}` : title,
      `  matches  ${[...new Set(resources)].join(', ') || DEPENDS}`,
      `  options  ${Object.keys((handler.options as OptionSchema | undefined)?.properties ?? {}).join(', ') || 'none'}`,
      `  RBAC     ${rightsOf(listing).join('; ') || 'none'}`,
    ].join('\n');
  });
  return [...blocks, 'Run "usher handlers NAME" for the details of one.'].join('\n\n');
}

export function describeHandler(listing: HandlerListing): string {
  const { handler, configured, registry, isBuiltIn } = listing;
  const options = exampleOptions(handler);
  const example = writeYaml([{ handlers: { [handler.name]: Object.keys(options).length > 0 ? { options } : {} } }]);
  const mode = [
    configured ? `${configured.mode} (set by ${configured.modeSource})` : 'not configured',
    ...(configured && configured.mode !== 'off' ? [] : ['The rules and RBAC below are those of the example.']),
    ...(handler.strict ? ['It cannot be softened: only enforce and off apply.'] : []),
  ];
  return [
    [handler.name, handler.description].filter(Boolean).join(': '),
    section('Mode', mode),
    section('Rules', registry ? rulesOf(listing).flatMap(describeRule) : [DEPENDS]),
    section('Options', describeOptions(handler.options ?? {})),
    section('RBAC', rightsOf(listing)),
    ...(isBuiltIn ? [section('Example', example.trimEnd().split('\n'))] : []),
  ].join('\n\n');
}

function section(title: string, lines: string[]): string {
  return [title, ...indent(lines.length > 0 ? lines : ['none'])].join('\n');
}

function indent(lines: string[]): string[] {
  return lines.map((line) => `  ${line}`);
}

function rulesOf({ handler, registry }: HandlerListing): { group: Group; binding: Binding }[] {
  return (registry?.groups ?? []).flatMap((group) =>
    group.bindings.filter((binding) => binding.handler === handler.name).map((binding) => ({ group, binding })),
  );
}

function describeRule({ group, binding }: { group: Group; binding: Binding }): string[] {
  const { failurePolicy, timeoutSeconds, namespaceSelector, objectSelector, matchConditions } = group.settings;
  const resources = binding.matches.map((match) => resourceName(match) + (match.version ? ` (${match.version})` : ''));
  return [
    `${group.phase}s ${binding.operations.join(', ')} of ${resources.join(', ')}`,
    ...indent([
      `failurePolicy ${failurePolicy}, timeout ${timeoutSeconds} s`,
      ...namespaceSelector.map((requirement) => describeRequirement('namespaces', requirement)),
      ...objectSelector.map((requirement) => describeRequirement('objects', requirement)),
      ...matchConditions.map(({ expression }) => `only if ${expression}`),
    ]),
  ];
}

function describeRequirement(subject: string, { key, operator, values = [] }: LabelRequirement): string {
  if (key === NAMESPACE_NAME_LABEL && operator === 'NotIn') return `skips ${subject} ${values.join(', ')}`;
  return `only ${subject} with label ${key} ${operator}${values.length > 0 ? ` (${values.join(', ')})` : ''}`;
}

function describeOptions({ properties = {}, required = [] }: OptionSchema): string[] {
  return Object.entries(properties).flatMap(([name, option]) => {
    const type = option.enum ?? [option.type ?? []].flat().map((one) => TYPE_NAMES[one] ?? one);
    const facts = [
      type.map(String).join(' or '),
      required.includes(name) && 'required',
      option.default !== undefined && `default ${JSON.stringify(option.default)}`,
    ].filter(Boolean);
    return [
      facts.length > 0 ? `${name} (${facts.join(', ')})` : name,
      ...indent([...(option.description ? [option.description] : []), ...describeOptions(option.items ?? option)]),
    ];
  });
}

function rightsOf({ handler, registry }: HandlerListing): string[] {
  const running = registry?.handlers.find((entry) => entry.handler.name === handler.name);
  if (!registry || !running) return [DEPENDS];
  return [...new Set(permissionsOf(running.behaviour, registry.namespace, handler.crds).map(describePermission))];
}

function describePermission({ verbs, apiGroups, resources, resourceNames, namespace }: Permission): string {
  const names = apiGroups.flatMap((group) =>
    resources.map((path) => {
      const [resource = '', subresource] = path.split('/');
      return resourceName({ group, resource, subresource });
    }),
  );
  const named = resourceNames ? ` named ${resourceNames.join(', ')}` : '';
  return `${verbs.join(', ')} on ${names.join(', ')}${named}${namespace ? ` in ${namespace}` : ''}`;
}
