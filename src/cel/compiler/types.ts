// What is known of a value before any request arrives. A type is never a guess: in doubt, it is `dyn`.

export interface Type {
  /** As `typeOf` names a value, or `dyn`. */
  name: string;
  /** The type of a list's items, a map's values or an optional's content. */
  member?: Type;
  /** All the fields that it can have, if those are known. */
  fields?: Record<string, Type>;
}

export const DYN: Type = { name: 'dyn' };
export const BOOL: Type = { name: 'bool' };
export const INT: Type = { name: 'int' };
export const STRING: Type = { name: 'string' };

export const listOf = (member: Type): Type => ({ name: 'list', member });
export const mapOf = (member: Type): Type => ({ name: 'map', member });
export const optionalOf = (member: Type): Type => ({ name: 'optional_type', member });
export const memberOf = (type: Type): Type => type.member ?? DYN;

const recordOf = (fields: Record<string, Type>): Type => ({ name: 'map', fields });
const KIND = recordOf({ group: STRING, version: STRING, kind: STRING });
const RESOURCE = recordOf({ group: STRING, version: STRING, resource: STRING });

/** The global `request`. Kubernetes checks its fields and those of `namespaceObject`, and no others. */
export const REQUEST = recordOf({
  dryRun: BOOL,
  kind: KIND,
  name: STRING,
  namespace: STRING,
  operation: STRING,
  options: DYN,
  requestKind: KIND,
  requestResource: RESOURCE,
  requestSubResource: STRING,
  resource: RESOURCE,
  subResource: STRING,
  userInfo: recordOf({ username: STRING, uid: STRING, groups: listOf(STRING), extra: mapOf(listOf(STRING)) }),
});

/** The global `namespaceObject`, with the fields that Kubernetes shows to a policy. */
export const NAMESPACE = recordOf({
  metadata: recordOf({
    annotations: DYN,
    creationTimestamp: DYN,
    deletionGracePeriodSeconds: DYN,
    deletionTimestamp: DYN,
    finalizers: DYN,
    generateName: DYN,
    generation: DYN,
    labels: DYN,
    name: DYN,
    namespace: DYN,
    resourceVersion: DYN,
    uid: DYN,
  }),
  spec: recordOf({ finalizers: DYN }),
  status: recordOf({ conditions: DYN, phase: DYN }),
});

/** Kyverno's global `exceptions`, and the result of its `parseServiceAccount`. */
export const EXCEPTIONS = recordOf({ allowedImages: DYN, allowedValues: DYN });
export const SERVICE_ACCOUNT = recordOf({ Name: STRING, Namespace: STRING });

export const AUTHORIZER: Type = { name: 'Authorizer', fields: { requestResource: { name: 'ResourceCheck' } } };

export const JSON_PATCH: Type = { name: 'JSONPatch', fields: { op: STRING, path: STRING, from: STRING, value: DYN } };

/** Whether a value of this type can be of the named one. */
export const mayBe = (type: Type, name: string): boolean => type.name === name || type.name === 'dyn' || name === 'dyn';

/** Types of one family can stand for each other: numbers compare across types, and a map can replace a struct. */
export function familyOf({ name }: Type): string {
  if (['int', 'uint', 'double'].includes(name)) return 'number';
  return /^(Object\b|JSONPatch$)/.test(name) ? 'map' : name;
}

/** The type of a value that has any one of these types. */
export function eitherOf(types: Type[]): Type {
  const [first = DYN] = types;
  if (types.every((type) => type === first)) return first;
  if (types.some(({ name }) => name !== first.name)) return DYN;
  const hasMembers = types.every(({ member }) => member);
  return { name: first.name, member: hasMembers ? eitherOf(types.map(memberOf)) : undefined };
}

/** A type as a message names it, such as `list(string)`. */
export function describe({ name, member, fields }: Type): string {
  if (name === 'map' && fields) return 'an object';
  const word = name.replace('_type', '');
  return name === 'list' && member && member.name !== 'dyn' ? `list(${describe(member)})` : word;
}

/** Whether a value of this type can be of the one that `wanted` describes: `bool`, `null`, `list` or `list(string)`. */
export function mayBeDescribedAs(type: Type, wanted: string): boolean {
  const [, name = '', member] = /^([\w.]+)(?:\((.+)\))?$/.exec(wanted) ?? [];
  if (!mayBe(type, name === 'null' ? 'null_type' : name)) return false;
  return member === undefined || mayBeDescribedAs(memberOf(type), member);
}
