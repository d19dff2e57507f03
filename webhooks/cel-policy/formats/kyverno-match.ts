// The `match` and `exclude` of a rule in Kyverno's ClusterPolicy and Policy.
import { matchesSelector, type AdmissionRequest, type Context, type KubeObject } from '../../../src/sdk.js';
import type { LabelSelector, Operation } from '../../../src/sdk.js';
import { andThen, type Awaitable } from '../awaitable.js';
import { allOf, OPERATIONS } from '../matching.js';
import {
  isAboutNamespace,
  isNamespaceName,
  NAME_LABEL,
  namespaceLabelsFor,
  watchesFor,
  type Labels,
} from '../namespaces.js';
import type { Selection } from '../policy.js';
import { filled, listOf, record, text, wildcardSelector } from '../schema.js';
import { fitsAny, fitsWildcard } from '../wildcards.js';
import { kindTestOf, matchOf, withPodSubresources, type KindSelector } from './kind-selectors.js';
import { isSubject, ROLE_WATCHES, rolesOfCaller, type RbacSubject, type Roles } from './kyverno-roles.js';

/** A request fits a block if it fits all that the block has, and any one entry of each list. */
export interface Block {
  resources?: {
    kinds?: string[];
    operations?: Operation[];
    name?: string;
    names?: string[];
    namespaces?: string[];
    annotations?: Record<string, string>;
    selector?: LabelSelector;
    namespaceSelector?: LabelSelector;
  };
  subjects?: RbacSubject[];
  roles?: string[];
  clusterRoles?: string[];
}

/** In the older form the filter is itself its only block. */
export interface Filter extends Block {
  any?: Block[];
  all?: Block[];
}

const blockFields = {
  resources: record(
    {},
    {
      kinds: listOf(filled),
      operations: listOf({ enum: OPERATIONS }),
      name: text,
      names: listOf(text),
      namespaces: listOf(text),
      annotations: { type: 'object', additionalProperties: text },
      selector: wildcardSelector,
      namespaceSelector: wildcardSelector,
    },
  ),
  subjects: listOf(
    record({ kind: { enum: ['User', 'Group', 'ServiceAccount'] }, name: filled }, { namespace: text, apiGroup: text }),
  ),
  roles: listOf(text),
  clusterRoles: listOf(text),
};
const blockList = listOf(record({}, blockFields));
export const filter = record({}, { any: blockList, all: blockList, ...blockFields });

const needsAll = (one: Filter): boolean => !one.any?.length && Boolean(one.all?.length);

export function blocksOf(one: Filter = {}): Block[] {
  if (one.any?.length) return one.any;
  const { resources, subjects, roles, clusterRoles } = one;
  return one.all?.length ? one.all : [{ resources, subjects, roles, clusterRoles }];
}

export const kindsIn = (one?: Filter): string[] => blocksOf(one).flatMap(({ resources }) => resources?.kinds ?? []);

/** Whether a filter says which kinds it is for. Without that, there is nothing to register. */
export function namesKinds(one: Filter): boolean {
  return needsAll(one) ? kindsIn(one).length > 0 : blocksOf(one).every(({ resources }) => resources?.kinds?.length);
}

/** Reads `Kind`, `version/Kind` or `group/version/Kind`, each with or without `/subresource`. */
export function parseKind(written: string): KindSelector {
  const parts = written.split('/');
  // `Pod.exec` is the same as `Pod/exec`.
  parts.push(...parts.pop()!.split('.'));
  const [first = '', second = ''] = parts;
  const isVersion = (part: string): boolean => /^(v\d+((alpha|beta)\d+)?|\*)$/.test(part);
  const isKind = (part: string): boolean => part !== part.toLowerCase();

  let missing: string[] = [];
  if (parts.length === 1) missing = ['*', '*'];
  else if (parts.length === 2) missing = isVersion(first) && (first !== '*' || isKind(second)) ? ['*'] : ['*', '*'];
  else if (parts.length === 3 && isVersion(first) && !isVersion(second)) missing = ['*'];
  const [group = '', version = '', kind = '', subresource] = [...missing, ...parts];
  return { group, version, kind, subresource };
}

const selectorsOf = (written: string[]): KindSelector[] =>
  written.flatMap((one) => withPodSubresources(parseKind(one), ['ephemeralcontainers']));

/** A request, one of its two objects, and what had to be looked up for it. */
interface Facts {
  request: AdmissionRequest;
  object: KubeObject;
  /** Absent for a cluster-scoped object. */
  namespaceLabels: Labels | undefined;
  roles: Roles | undefined;
}

type Test = (facts: Facts) => boolean;

/** Whether each of the wanted pairs, which may have wildcards, is among the labels or annotations. */
function hasPairs(wanted: Labels = {}, actual: Labels = {}): boolean {
  return Object.entries(wanted).every(([key, value]) =>
    Object.entries(actual).some((pair) => fitsWildcard(key, pair[0]) && fitsWildcard(value, pair[1])),
  );
}

/** Like Kubernetes' selectors, but `matchLabels` may have wildcards. */
export function fitsSelector({ matchLabels, matchExpressions }: LabelSelector, labels: Labels | undefined): boolean {
  return hasPairs(matchLabels, labels) && matchesSelector({ matchExpressions }, labels);
}

/** The tests that a block makes. Those that may need a lookup come last. */
function testsOf({ resources = {}, subjects, roles, clusterRoles }: Block): Test[] {
  const { operations, name, names, namespaces, annotations, selector, namespaceSelector } = resources;
  const kindTests = selectorsOf(resources.kinds ?? []).map(kindTestOf);
  const nameOf = ({ request, object }: Facts): string => request.name || object.metadata?.generateName || '';
  const tests: Test[] = [];
  if (kindTests.length > 0) tests.push(({ request }) => kindTests.some((test) => test(request)));
  if (operations?.length) tests.push(({ request }) => operations.includes(request.operation));
  if (name) tests.push((facts) => fitsWildcard(name, nameOf(facts)));
  if (names?.length) tests.push((facts) => fitsAny(names, nameOf(facts)));
  if (namespaces?.length) tests.push(({ request }) => fitsAny(namespaces, request.namespace ?? ''));
  if (annotations) tests.push(({ object }) => hasPairs(annotations, object.metadata?.annotations));
  if (selector) tests.push(({ object }) => fitsSelector(selector, object.metadata?.labels));
  if (subjects?.length) tests.push(({ request }) => subjects.some((subject) => isSubject(subject, request.userInfo)));
  if (roles?.length) tests.push((facts) => roles.some((role) => facts.roles?.roles.includes(role)));
  if (clusterRoles?.length)
    tests.push((facts) => clusterRoles.some((role) => facts.roles?.clusterRoles.includes(role)));
  if (namespaceSelector) {
    tests.push((facts) => !isAboutNamespace(facts.request) && fitsSelector(namespaceSelector, facts.namespaceLabels));
  }
  return tests;
}

/** An empty block fits nothing, so an empty `exclude` excludes nothing. */
function testOf(one: Filter = {}): Test {
  const blocks = blocksOf(one).map(testsOf);
  const fits = (tests: Test[], facts: Facts): boolean => tests.length > 0 && tests.every((test) => test(facts));
  if (needsAll(one)) return (facts) => blocks.every((tests) => fits(tests, facts));
  return (facts) => blocks.some((tests) => fits(tests, facts));
}

/** The namespaces that an `exclude` leaves out whole. Their writes need not wait for usher. */
function excludedNamespaces(exclude: Filter = {}): string[] {
  if (needsAll(exclude)) return [];
  const byNamespaceAlone = blocksOf(exclude).filter((block) => testsOf(block).length === 1);
  return byNamespaceAlone.flatMap(({ resources }) => resources?.namespaces ?? []).filter(isNamespaceName);
}

export interface RuleFilters {
  match: Filter;
  exclude?: Filter;
  /** That of a Policy, which sees nothing outside it. */
  namespace?: string;
  /** For a block of `match` that names no operations. */
  defaultOperations: Operation[];
}

export function selectionOfRule({ match, exclude, namespace, defaultOperations }: RuleFilters): Selection {
  const [isMatched, isExcluded] = [testOf(match), testOf(exclude)];
  const blocks = [...blocksOf(match), ...blocksOf(exclude)];
  const namespaceSelectors = blocks.map(({ resources }) => resources?.namespaceSelector);
  const readsRoles = blocks.some(({ roles, clusterRoles }) => roles?.length || clusterRoles?.length);
  const named = blocksOf(match).map(({ resources }) => resources?.operations ?? []);
  const needsDefaults = needsAll(match) ? named.flat().length === 0 : named.some((list) => list.length === 0);
  const operations = [...named.flat(), ...(needsDefaults ? defaultOperations : [])];
  const excluded = excludedNamespaces(exclude);

  function selects(request: AdmissionRequest, context: Context): Awaitable<boolean> {
    if (!operations.includes(request.operation) || (namespace && namespace !== context.namespace)) return false;
    return andThen(namespaceLabelsFor(namespaceSelectors, context), (namespaceLabels) =>
      andThen(readsRoles ? rolesOfCaller(context) : undefined, (roles) =>
        // The stored object counts too, so that an update cannot escape a rule by changing a label.
        [request.object, request.oldObject].some((object) => {
          const facts = object && { request, object, namespaceLabels, roles };
          return facts && isMatched(facts) && !isExcluded(facts);
        }),
      ),
    );
  }

  return {
    matches: selectorsOf(kindsIn(match)).map(matchOf),
    operations: OPERATIONS.filter((operation) => operations.includes(operation)),
    namespaceSelector: allOf([
      namespace ? { matchLabels: { [NAME_LABEL]: namespace } } : undefined,
      excluded.length > 0
        ? { matchExpressions: [{ key: NAME_LABEL, operator: 'NotIn', values: excluded }] }
        : undefined,
    ]),
    watches: [...watchesFor(namespaceSelectors), ...(readsRoles ? ROLE_WATCHES : [])],
    readsCaller: readsRoles || blocks.some(({ subjects }) => subjects?.length),
    selects,
  };
}
