// Answers the lookups of a policy from the cluster. An evaluation cannot wait, so one that needs an answer is
// abandoned, and starts again once the answer is there.
import {
  carriesSecret,
  hasStatus,
  holdsSecret,
  LookupError,
  type Cluster,
  type Context,
  type KubeObject,
  type Permission,
  type Watch,
} from '../../src/sdk.js';
import type { Expression } from '../../src/cel/compile.js';
import { CelError } from '../../src/cel/errors.js';
import { withAnswers, type Lookup } from '../../src/cel/lookups.js';
import { fromJson, type Value } from '../../src/cel/values.js';
import { outsideNamespace, permissionFor, resourceOf } from './permissions.js';

/** How many different lookups a policy may make for one request. Each costs a call and one more evaluation. */
const MAX_LOOKUPS = 32;

/** How many objects a list may have. It is held in memory, and fetched anew for each request. */
const MAX_LISTED = 5000;

/** The result of an expression whose lookup failed. Its message is safe to show. */
export class FailedLookup extends CelError {}

/** What an evaluation has been told so far. */
export interface Told {
  /** Whether an answer held a Secret. A message or an error that depends on a lookup must then be withheld. */
  readonly secret: boolean;
}

const TOLD_NOTHING: Told = { secret: false };

/** Ends an evaluation that needs an answer. */
const SUSPENDED = new Error('an evaluation waits for a lookup');

const WITHHELD = new LookupError('a lookup failed (the reason is withheld, since it may quote a Secret)');

/** Whether an expression itself asks the cluster, leaving aside the variables that it reads. */
export function makesLookups({ impureCalls }: Expression): boolean {
  return impureCalls.some(({ name }) => name !== 'time.now');
}

/** The lookups of one policy. */
export class PolicyLookups {
  /** The RBAC that follows from the literal arguments of its lookups. */
  readonly permissions: Permission[] = [];
  /** Whether it asks what a user may do, which only an admission request can tell. */
  asksAuthorizer = false;
  /** Whether it makes any lookup. */
  exist = false;
  readonly #namespace: string | undefined;
  /** The literal arguments of its lookups. They are the author's own words, so an error may quote them. */
  readonly #literals = new Set<unknown>();

  /** `namespace` is that of a namespaced policy of Kyverno, which reads nothing outside it. */
  constructor(namespace?: string) {
    this.#namespace = namespace;
  }

  /** Takes note of one of the policy's expressions. Returns what is wrong with its lookups, if anything. */
  add(expression: Expression): string | undefined {
    this.exist ||= makesLookups(expression);
    for (const call of expression.impureCalls) {
      for (const literal of call.literals) this.#literals.add(literal);
      this.asksAuthorizer ||= call.name === '.check';
      const needed = permissionFor(call, this.#namespace);
      if (typeof needed === 'string') return needed;
      if (needed) this.permissions.push(needed);
    }
    return undefined;
  }

  /**
   * Gives the result of `evaluate`, at once unless it makes a lookup. It is called again after each lookup, so it must
   * start afresh each time, with no remembered variables, and change nothing outside itself.
   *
   * An expression whose lookup failed throws a `LookupError`, whose message is safe to show. CEL cannot absorb it.
   * `evaluate` may turn that into a `FailedLookup`. It must let any other error pass.
   */
  run<T>(context: Context, evaluate: (told: Told) => T): T | Promise<T> {
    return this.exist ? new Inquiry(context, this.#namespace, this.#literals).run(evaluate) : evaluate(TOLD_NOTHING);
  }
}

/** The lookups of one policy for one request, with their answers. */
class Inquiry implements Told {
  readonly #context: Context;
  readonly #namespace: string | undefined;
  readonly #literals: Set<unknown>;
  readonly #answers = new Map<string, Value | LookupError>();
  /** The answers that have not yet been searched for a Secret. */
  readonly #unsearched: unknown[] = [];
  #holdsSecret = false;
  #awaited: Lookup | undefined;

  constructor(context: Context, namespace: string | undefined, literals: Set<unknown>) {
    this.#literals = literals;
    this.#context = context;
    this.#namespace = namespace;
  }

  /** Searches only when asked, since a list can be long and most evaluations have nothing to say. */
  get secret(): boolean {
    this.#holdsSecret ||= holdsSecret(this.#unsearched.splice(0));
    return this.#holdsSecret;
  }

  run<T>(evaluate: (told: Told) => T): T | Promise<T> {
    try {
      return withAnswers(this.#recall, () => evaluate(this));
    } catch (error) {
      if (error !== SUSPENDED) throw error;
      return this.#fetch(this.#awaited!).then(() => this.run(evaluate));
    }
  }

  #recall = (lookup: Lookup): Value => {
    const answer = this.#answers.get(JSON.stringify(lookup));
    if (answer instanceof LookupError) throw answer;
    if (answer !== undefined) return answer;
    if (this.#answers.size >= MAX_LOOKUPS) {
      throw new LookupError(
        `a policy may make ${MAX_LOOKUPS} lookups for one request; send a smaller object, or use one resource.List`,
      );
    }
    this.#awaited = lookup;
    throw SUSPENDED;
  };

  async #fetch(lookup: Lookup): Promise<void> {
    let answer: Value | LookupError;
    try {
      const json = await ask(this.#context.cluster, lookup, this.#namespace);
      this.#unsearched.push(json);
      this.#holdsSecret ||= lookup.type !== 'access' && lookup.resource === 'secrets';
      answer = fromJson(json);
    } catch (error) {
      if (!(error instanceof LookupError)) throw error;
      answer = this.#mayQuoteSecret(lookup, error) ? WITHHELD : error;
    }
    this.#answers.set(JSON.stringify(lookup), answer);
  }

  /** Whether the error of a lookup may quote an argument that was taken from a Secret. */
  #mayQuoteSecret(lookup: Lookup, error: LookupError): boolean {
    const { request, name, namespace } = this.#context;
    if (!this.secret && !carriesSecret(request)) return false;
    // The API server quotes an access review only if it is invalid.
    if (lookup.type === 'access') return hasStatus(error, 400) || hasStatus(error, 422);
    const selection = lookup.type === 'get' ? [lookup.name] : Object.entries(lookup.labels).flat();
    const isPublic = (text: string): boolean => this.#literals.has(text) || ['', name, namespace].includes(text);
    return ![lookup.apiVersion, lookup.resource, lookup.namespace, ...selection].every(isPublic);
  }
}

/** An access review calls this an error. Kubernetes' own `authorizer` drops such a selector in silence. */
const IGNORED_SELECTOR = /^spec\.resourceAttributes\.\w+Selector ignored due to parse error/;

/** `ownNamespace` is that of a namespaced policy. */
async function ask(cluster: Cluster, lookup: Lookup, ownNamespace: string | undefined): Promise<unknown> {
  if (lookup.type === 'access') {
    const decision = await cluster.reviewAccess(lookup.user, lookup.action);
    const errors = decision.error.split('; ').filter((error) => !IGNORED_SELECTOR.test(error));
    return { ...decision, error: errors.join('; ') };
  }
  const resource = resourceOf(lookup.apiVersion, lookup.resource);
  const isClusterWide = resource.scope === 'Cluster';
  if (ownNamespace !== undefined && isClusterWide) throw new LookupError(outsideNamespace(lookup.resource));
  const namespace = isClusterWide ? undefined : (ownNamespace ?? (lookup.namespace || undefined));
  if (lookup.type === 'get') return withUid(await cluster.get(resource, lookup.name, namespace));
  const limited: Watch = { ...resource, limit: MAX_LISTED };
  return inServerOrder(await cluster.list(limited, { namespace, labels: lookup.labels })).map(withUid);
}

/**
 * An object with the uid that a cluster would have given it. One from a file has none, and policies use it to tell the
 * object under review from those that they look up.
 */
export function withUid<T extends KubeObject | null | undefined>(object: T): T {
  if (!object?.metadata || object.metadata.uid) return object;
  const { namespace = '', name } = object.metadata;
  return { ...object, metadata: { ...object.metadata, uid: `uid-of-${object.kind}/${namespace}/${name}` } };
}

/** Sorts objects as the API server lists them, so that a verdict does not depend on where a list came from. */
function inServerOrder(objects: KubeObject[]): KubeObject[] {
  const keyed = objects.map((object) => ({ object, key: `${object.metadata?.namespace}/${object.metadata?.name}` }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ object }) => object);
}
