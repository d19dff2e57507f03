// Which functions each dialect of CEL has, and which of Kyverno's usher refuses.
import { AUTHORIZER } from './authorizer.js';
import { FORMAT } from './format.js';
import { JSON_PATCH_FUNCTIONS } from './json-patch.js';
import { ENCODERS } from './kyverno/encoders.js';
import { IMAGES } from './kyverno/images.js';
import { MATH } from './kyverno/math.js';
import { REGEX_EXTENSION } from './kyverno/regex.js';
import { NAMESPACED_RESOURCE, RESOURCE } from './kyverno/resource.js';
import { CLOCK } from './kyverno/time.js';
import { USER } from './kyverno/user.js';
import { LISTS } from './lists.js';
import { NAMED_FORMATS } from './named-formats.js';
import { NETWORK } from './network.js';
import { NUMBERS } from './numbers.js';
import { QUANTITY } from './quantity.js';
import { REGEX } from './regex.js';
import { SEMVER } from './semver.js';
import { STRINGS } from './strings.js';
import { TIME } from './time.js';
import { URLS } from './url.js';
import type { Functions, Value } from '../values.js';

/** The part of an expression's declarations that chooses its functions. */
export interface Dialect {
  dialect?: 'kubernetes' | 'kyverno';
  /** Set for a namespaced policy of Kyverno, whose `resource.Get` and `resource.List` take no namespace. */
  namespaced?: boolean;
  /** Set for the expression of a mutation. */
  structs?: boolean;
}

const KUBERNETES = [
  NUMBERS,
  STRINGS,
  FORMAT,
  REGEX,
  LISTS,
  TIME,
  QUANTITY,
  NETWORK,
  URLS,
  SEMVER,
  NAMED_FORMATS,
  AUTHORIZER,
];
const KUBERNETES_MUTATION = [...KUBERNETES, JSON_PATCH_FUNCTIONS];
const KYVERNO = [...KUBERNETES_MUTATION, ENCODERS, MATH, REGEX_EXTENSION, IMAGES, USER, CLOCK];
const KYVERNO_CLUSTER_WIDE = [...KYVERNO, RESOURCE];
const KYVERNO_NAMESPACED = [...KYVERNO, NAMESPACED_RESOURCE];

/** The tables of a dialect, without the operators of `access.ts`. A dialect always gets the same array. */
export function librariesOf({ dialect, namespaced, structs }: Dialect): Functions[] {
  if (dialect !== 'kyverno') return structs ? KUBERNETES_MUTATION : KUBERNETES;
  return namespaced ? KYVERNO_NAMESPACED : KYVERNO_CLUSTER_WIDE;
}

/**
 * The functions whose result does not follow from their arguments. A call of one is never folded into a constant or
 * shared between policies, and is listed in the expression's `impureCalls`.
 */
export const IMPURE_FUNCTIONS = new Set([
  'resource.Get',
  'resource.get',
  'resource.List',
  'resource.list',
  'time.now',
  '.check',
]);

export interface ImpureCall {
  name: string;
  /** Each argument that is a literal, and `undefined` for the others. */
  literals: (Value | undefined)[];
}

const REFUSED: [name: RegExp, reason: string][] = [
  [/^resource\.[Pp]ost$/, 'a policy may only read the cluster'],
  [/^resource\.[Tt]oGVR$/, 'give the apiVersion and the plural to resource.Get or resource.List'],
  [/^image\.[Gg]etMetadata$/, 'a policy cannot read a registry; the handler verify-image checks signatures'],
  [/^http\./, 'a policy cannot make requests; write a custom handler, which has fetch'],
  [/^globalContext\./, 'use resource.Get or resource.List'],
  [/^generator\./, 'a policy cannot create objects'],
  [/^(x509|gzip|yaml|random|transform)\.|^(random|listObjToMap)$/, 'write a custom handler'],
];

/** Why a dialect lacks a function, such as `http.Get`, if there is more to say than that the name is unknown. */
export function refusalOf(name: string, { dialect, namespaced }: Dialect): string | undefined {
  const [, reason] = REFUSED.find(([pattern]) => pattern.test(name)) ?? [];
  if (reason) return `usher does not support Kyverno's ${name}(): ${reason}`;
  if (name === 'jsonpatch.escapeKey' && dialect !== 'kyverno') return `only a mutation has ${name}()`;
  const isKyvernos = hasFunction(KYVERNO_CLUSTER_WIDE, name) && !hasFunction(KUBERNETES_MUTATION, name);
  if (isKyvernos && dialect !== 'kyverno') return `only Kyverno's ValidatingPolicy and MutatingPolicy have ${name}()`;
  if (!hasFunction([RESOURCE], name)) return undefined;
  const address = namespaced ? 'apiVersion, plural' : 'apiVersion, plural, namespace';
  return name.toLowerCase() === 'resource.get'
    ? `write ${name}(${address}, name)`
    : `write ${name}(${address}), with a map of labels at the end if you need one`;
}

/** Whether the tables have a function, which is no method, of this name. */
function hasFunction(tables: Functions[], name: string): boolean {
  const start = `${name.replace('.', '::')}(`;
  return tables.some((table) => Object.keys(table).some((signature) => signature.startsWith(start)));
}
