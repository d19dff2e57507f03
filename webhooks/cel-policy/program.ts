// Compiles and evaluates the expressions of one policy.
import { carriesSecret, LookupError, shorten, type KubeObject, type Permission } from '../../src/sdk.js';
import { authorizerValue } from '../../src/cel/functions/authorizer.js';
import { Budget } from '../../src/cel/budget.js';
import { compile, type Expression } from '../../src/cel/compile.js';
import { CelError, CompileError, errorOfVariable } from '../../src/cel/errors.js';
import { namespaceValue, objectValue, paramsValue, requestValue } from '../../src/cel/globals.js';
import { unguardedReads } from '../../src/cel/unguarded-reads.js';
import { fromJson, Opaque, type Value } from '../../src/cel/values.js';
import type { Awaitable } from './awaitable.js';
import { withoutValues } from './errors.js';
import { FailedLookup, makesLookups, PolicyLookups, type Told } from './lookups.js';
import { undeclaredIn } from './permissions.js';
import type { Remark, Subject } from './subject.js';
import type { Named } from './schema.js';
import type { Path, Source } from './source.js';

/** The longest text that an expression may put into a message. It is Kubernetes' limit for a `messageExpression`. */
export const MAX_MESSAGE_BYTES = 5 * 1024;
const QUOTED_LENGTH = 120;

/** Kyverno fills `exceptions` from its PolicyExceptions. usher runs none, so the lists are empty. */
const NO_EXCEPTIONS = fromJson({ allowedImages: [], allowedValues: [] });

/** Finds a use of `namespaceObject` that is not spelt `namespaceObject.metadata.name`. */
const BEYOND_NAMESPACE_NAME = /namespaceObject(?!\.metadata\.name\b)/;

/** Takes the place of an expression that has a mistake. It fits wherever it is read. */
const STAND_IN = compile('dyn(null)', { globals: [] });

export interface ProgramOptions {
  /** Whose functions and globals the expressions may use. */
  dialect: 'kubernetes' | 'kyverno';
  hasParams?: boolean;
  /** For a namespaced policy of Kyverno, whose lookups stay in its namespace. */
  namespace?: string;
  /** Set to have `namespaceObject` be null in match conditions, as it is in Kubernetes' own policies. */
  hidesNamespaceFromConditions?: boolean;
  /** Whether every expression may use the literals `Object{…}` and `JSONPatch{…}`. `compile` can allow them in one. */
  structs?: boolean;
}

/** The expressions of one policy, for one subject. Each variable is computed at most once. */
export interface Evaluation {
  /** What ends the policy early: nothing to say if a match condition is false, or else the conditions' errors. */
  checkConditions(this: void): Remark[] | undefined;
  evaluate(this: void, expression: Expression): Value | CelError;
  /** The message for an error. It quotes nothing that the caller may not see. */
  describe(this: void, expression: Expression, error: CelError): string;
  /** Whether an expression may have read a Secret from the cluster. Its result must then not be shown. */
  mayHoldSecret(this: void, expression: Expression): boolean;
  /** Has expressions see another `object` from now on, as after a mutation. It must not be edited afterwards. */
  setObject(this: void, object: KubeObject): void;
  forgetVariables(this: void): void;
}

/** The type of the remark on an expression's error: `otherwise`, unless a lookup failed. */
export function remarkTypeOf(error: CelError, otherwise: Remark['type'] = 'error'): Remark['type'] {
  return error instanceof FailedLookup ? 'undecided' : otherwise;
}

/** The compiled expressions of one policy. Its reader adds the conditions and variables, and then compiles the rest. */
export class Program {
  /** The globals that any expression reads, and `request.FIELD` for the fields of the request. */
  readonly reads = new Set<string>();
  readonly lookups: PolicyLookups;
  /** Whether an expression reads more of `namespaceObject` than its name, which the request already tells. */
  needsNamespace = false;
  readonly #source: Source;
  readonly #options: ProgramOptions;
  readonly #globals = ['object', 'oldObject', 'request', 'namespaceObject'];
  readonly #conditions: Expression[] = [];
  /** The conditions, validations and mutations. Unlike an error in a message, one in these fails the policy. */
  readonly #decisive: Expression[] = [];
  readonly #withLookups: { path: Path; expression: Expression }[] = [];
  readonly #variables = new Map<string, Expression>();
  /** The mistakes in variables that count only once something reads the variable, by `variables.NAME`. */
  readonly #unreadMistakes = new Map<string, [path: Path, mistake: string]>();

  constructor(source: Source, options: ProgramOptions) {
    this.#source = source;
    this.#options = options;
    this.lookups = new PolicyLookups(options.namespace);
    if (options.hasParams) this.#globals.push('params');
    if (options.dialect === 'kyverno') this.#globals.push('exceptions');
    // The authorizer would tell a namespaced policy about other namespaces.
    if (options.namespace === undefined) this.#globals.push('authorizer');
  }

  /** `path` leads to the list in the source. The conditions can read the variables that were added before them. */
  addConditions(path: Path, conditions: Named[] = []): void {
    for (const [index, { expression }] of conditions.entries()) {
      this.#conditions.push(this.compile([...path, index, 'expression'], expression, ['bool']));
    }
  }

  addVariables(path: Path, variables: Named[] = []): void {
    for (const [index, { name, expression }] of variables.entries()) {
      if (this.#variables.has(name)) this.#source.complain([...path, index, 'name'], `${name} is taken; rename one`);
      const at = [...path, index, 'expression'];
      const compiled = this.#expressionOrMistake(at, expression, undefined, this.#options);
      this.#variables.set(name, typeof compiled === 'string' ? STAND_IN : compiled);
      if (typeof compiled !== 'string') continue;
      if (this.#options.dialect === 'kyverno') {
        // Kyverno runs a policy with a broken variable that nothing reads, and its library has such a policy.
        this.#source.warn(at, `${compiled}; the policy loads only if nothing reads this variable`);
        this.#unreadMistakes.set(`variables.${name}`, [at, compiled]);
      } else {
        this.#source.complain(at, compiled);
      }
    }
  }

  /** Compiles an expression whose type must be among `results`. A mistake in it becomes a complaint about `path`. */
  compile(path: Path, text: string, results?: string[], options: { structs?: boolean } = this.#options): Expression {
    const compiled = this.#expressionOrMistake(path, text, results, options);
    if (typeof compiled === 'string') {
      this.#source.complain(path, compiled);
      // Go on, so that the other mistakes are found too.
      return STAND_IN;
    }
    if (!results?.includes('string')) this.#decisive.push(compiled);
    return compiled;
  }

  #expressionOrMistake(
    path: Path,
    text: string,
    results: string[] | undefined,
    { structs }: { structs?: boolean },
  ): Expression | string {
    const { dialect, namespace } = this.#options;
    const variables = this.#variables;
    const declarations = { globals: this.#globals, variables, dialect, namespaced: namespace !== undefined, structs };
    try {
      const expression = compile(text, declarations, results);
      for (const read of expression.reads) {
        const unread = !this.reads.has(read) && this.#unreadMistakes.get(read);
        if (unread) this.#source.complain(...unread);
        this.reads.add(read);
      }
      this.needsNamespace ||= expression.reads.has('namespaceObject') && BEYOND_NAMESPACE_NAME.test(text);
      for (const warning of expression.warnings) this.#source.warn(path, warning);
      const mistake = this.lookups.add(expression);
      if (mistake) this.#source.complain(path, mistake);
      if (makesLookups(expression)) this.#withLookups.push({ path, expression });
      return expression;
    } catch (error) {
      if (!(error instanceof CompileError)) throw error;
      const quoted = shorten(text.trim().replace(/\s+/g, ' '), QUOTED_LENGTH);
      return `${error.message} (in: ${quoted})`;
    }
  }

  /**
   * The dotted names without which the policy fails, as `unguardedReads` finds them, also through variables. There
   * are none if a condition reads `params`, since that may switch the policy off for want of them.
   */
  unguardedReads({ entersLoops }: { entersLoops: boolean }): string[] {
    const ofConditions = this.#conditions.flatMap((condition) => this.#withVariables(condition));
    if (ofConditions.some(({ reads }) => reads.has('params'))) return [];
    const names = this.#decisive.flatMap(({ source }) => unguardedReads(source, entersLoops));
    for (const [name, { source }] of [...this.#variables].reverse()) {
      const isNeeded = names.some((read) => `${read}.`.startsWith(`variables.${name}.`));
      if (isNeeded) names.push(...unguardedReads(source, entersLoops));
    }
    return names;
  }

  /** Complains of each lookup whose RBAC can neither be derived nor is among the `declared` permissions. */
  checkPermissions(declared: Permission[]): void {
    for (const { path, expression } of this.#withLookups) {
      const mistake = undeclaredIn(expression, declared);
      if (mistake) this.#source.complain(path, mistake);
    }
  }

  /**
   * Calls `work` with an evaluation for the subject. If an expression has to wait for the cluster, `work` is called
   * again from its start, so it must change nothing. All of these calls spend from one budget.
   */
  run<T>(subject: Subject, work: (evaluation: Evaluation) => T): Awaitable<T> {
    const budget = new Budget();
    return this.lookups.run(subject.context, (told) => work(this.#evaluationOf(subject, told, budget)));
  }

  #evaluationOf({ request, namespace, params }: Subject, told: Told, budget: Budget): Evaluation {
    const { reads } = this;
    const results = new Map<string, Value | CelError>();
    const namespaceObject = reads.has('namespaceObject') ? namespaceValue(namespace) : null;
    const globals: Record<string, Value> = {
      object: reads.has('object') ? objectValue(request.object) : null,
      oldObject: reads.has('oldObject') ? objectValue(request.oldObject) : null,
      request: reads.has('request') ? requestValue(request) : null,
      params: paramsValue(params),
      namespaceObject,
      exceptions: NO_EXCEPTIONS,
      authorizer: reads.has('authorizer') ? authorizerValue(request) : null,
      variables: new Opaque('variables', '', (name: string): Value => {
        if (!results.has(name)) results.set(name, this.#variables.get(name)!.evaluate(globals, budget));
        const result = results.get(name) as Value | CelError;
        if (!(result instanceof CelError)) return result;
        throw errorOfVariable(name, result);
      }),
    };
    const evaluate: Evaluation['evaluate'] = (expression) => {
      try {
        return expression.evaluate(globals, budget);
      } catch (error) {
        // A failed lookup becomes a result only here, outside all variables, so that nothing can absorb it.
        if (error instanceof LookupError) return new FailedLookup(error.message);
        throw error;
      }
    };
    const mayHoldSecret: Evaluation['mayHoldSecret'] = (expression) =>
      told.secret && this.#withVariables(expression).some(makesLookups);
    const describe: Evaluation['describe'] = (expression, error) => {
      const { message } = error;
      if (error instanceof FailedLookup) return `could not decide: ${shorten(message, MAX_MESSAGE_BYTES)}`;
      const isSecret = carriesSecret(request) || told.secret;
      const safe = isSecret ? withoutValues(message, 'a Secret') : this.#withoutOthersValues(message, expression);
      return `expression '${expression.source}' resulted in error: ${safe}`;
    };

    const checkConditions: Evaluation['checkConditions'] = () => {
      if (this.#conditions.length === 0) return undefined;
      if (this.#options.hidesNamespaceFromConditions) globals.namespaceObject = null;
      const errors: string[] = [];
      let type: Remark['type'] = 'error';
      for (const condition of this.#conditions) {
        const result = evaluate(condition);
        // A condition that is false skips the policy, even if another one has an error.
        if (result === false) return [];
        if (result instanceof CelError) errors.push(describe(condition, result));
        if (result instanceof FailedLookup) type = 'undecided';
      }
      globals.namespaceObject = namespaceObject;
      if (errors.length === 0) return undefined;
      return [{ type, message: errors.length > 1 ? `[${errors.join(', ')}]` : errors[0]! }];
    };
    const setObject: Evaluation['setObject'] = (object) => {
      globals.object = objectValue(object);
    };
    const forgetVariables = (): void => results.clear();
    return { setObject, forgetVariables, checkConditions, evaluate, describe, mayHoldSecret };
  }

  /** An error's message, without any value of an object other than the one under review. */
  #withoutOthersValues(message: string, expression: Expression): string {
    const involved = this.#withVariables(expression);
    const readsOthers = involved.some(
      (one) => one.reads.has('params') || one.reads.has('namespaceObject') || makesLookups(one),
    );
    if (!readsOthers) return shorten(message, MAX_MESSAGE_BYTES);
    return withoutValues(message, 'another object', involved.map(({ source }) => source).join('\n'));
  }

  /** An expression, and every variable that it reads directly or through another. */
  #withVariables(expression: Expression): Expression[] {
    const involved = [expression];
    // A variable can read only earlier ones, so one pass from last to first finds them all.
    for (const [name, variable] of [...this.#variables].reverse()) {
      if (involved.some(({ reads }) => reads.has(`variables.${name}`))) involved.push(variable);
    }
    return involved;
  }
}
