// Kyverno's `resource` library, as far as it reads.
import { fail, spend, spendOnText } from '../../budget.js';
import { lookUp } from '../../lookups.js';
import { isDnsLabel, isDnsSubdomain, labelValueMistakes, qualifiedNameMistakes } from '../names.js';
import type { CelMap, Functions, Value } from '../../values.js';

const LOOKUP_STEPS = 100;

/** Words that the API server takes for a verb where the name of a resource is expected. */
const PATH_VERBS = ['watch', 'proxy'];

export function isApiVersion(text: string): boolean {
  const parts = text.split('/', 3);
  return parts.length <= 2 && parts.every(isDnsSubdomain);
}

export function isResourceName(text: string): boolean {
  return isDnsLabel(text) && !PATH_VERBS.includes(text);
}

/** Each argument becomes one segment of a path, and may come from the object under review. */
function checkAddress(apiVersion: string, resource: string, namespace: string): void {
  spend(LOOKUP_STEPS);
  if (!isApiVersion(apiVersion)) fail(`invalid apiVersion: ${JSON.stringify(apiVersion)}`);
  if (!isResourceName(resource)) fail(`invalid resource: ${JSON.stringify(resource)}`);
  if (namespace !== '' && !isDnsLabel(namespace)) fail(`invalid namespace: ${JSON.stringify(namespace)}`);
}

/** No kind allows a longer name, and some do allow colons and capitals. */
const MAX_NAME_LENGTH = 1024;

function get(apiVersion: string, resource: string, namespace: string, name: string): Value {
  checkAddress(apiVersion, resource, namespace);
  const canExist = name.length <= MAX_NAME_LENGTH && !/^\.{0,2}$|[/%]/.test(name);
  const object = canExist ? lookUp({ type: 'get', apiVersion, resource, namespace, name }) : null;
  return object ?? fail(`resource.Get found no such object: ${resource} ${JSON.stringify(name)}`);
}

function labelsOf(selector: CelMap): Record<string, string> {
  const entries = [...selector].map(([key, value]): [string, string] => {
    if (typeof key !== 'string' || typeof value !== 'string') fail('resource.List takes labels that are strings');
    spendOnText(10 + key.length + value.length);
    const isValid = qualifiedNameMistakes(key).length === 0 && labelValueMistakes(value).length === 0;
    if (!isValid) fail(`invalid label: ${JSON.stringify(`${key}=${value}`)}`);
    return [key, value];
  });
  return Object.fromEntries(entries);
}

function list(apiVersion: string, resource: string, namespace: string, selector: CelMap = new Map()): CelMap {
  checkAddress(apiVersion, resource, namespace);
  const items = lookUp({ type: 'list', apiVersion, resource, namespace, labels: labelsOf(selector) });
  return new Map<Value, Value>([
    ['apiVersion', apiVersion],
    ['items', items],
  ]);
}

/** Kyverno also has these functions in lower case. */
function inBothCases(functions: Functions): Functions {
  const entries = Object.entries(functions);
  const inLowerCase = entries.map(([signature, apply]) => [signature.toLowerCase(), apply] as const);
  return Object.fromEntries([...entries, ...inLowerCase]);
}

export const RESOURCE: Functions = inBothCases({
  'resource::Get(string, string, string, string): dyn': get,
  'resource::List(string, string, string): dyn': list,
  'resource::List(string, string, string, map): dyn': list,
});

/** In a namespaced policy the functions take no namespace. Whoever answers the lookup puts in the policy's own. */
export const NAMESPACED_RESOURCE: Functions = inBothCases({
  'resource::Get(string, string, string): dyn': (apiVersion: string, resource: string, name: string) =>
    get(apiVersion, resource, '', name),
  'resource::List(string, string): dyn': (apiVersion: string, resource: string) => list(apiVersion, resource, ''),
  'resource::List(string, string, map): dyn': (apiVersion: string, resource: string, selector: CelMap) =>
    list(apiVersion, resource, '', selector),
});
