// Runs the mutations of one policy on a request.
import { Budget } from '../../../src/cel/budget.js';
import { attempt, CelError } from '../../../src/cel/errors.js';
import type { Value } from '../../../src/cel/values.js';
import { kinds, sameJson, schemaOf, setOwn, type Unstructured } from '../../../src/sdk.js';
import { asPod } from '../autogen.js';
import { andThen, type Awaitable } from '../awaitable.js';
import type { Policy } from '../policy.js';
import type { Remark, Subject } from '../subject.js';
import { remarkTypeOf, type Evaluation, type Program } from '../program.js';
import { applyMutation, FatalError, type Dialect, type Mutation, type Target } from './mutation.js';
import { isTemplateToMutate, withPod } from './templates.js';

export interface Mutator {
  program: Program;
  mutations: Mutation[];
  dialect: Dialect;
  failurePolicy: Policy['failurePolicy'];
  /** The CustomResourceDefinitions of the kinds that it may be for. */
  definitions: Unstructured[];
}

interface Outcome {
  object: Unstructured;
  remarks: Remark[];
}

/** Gives the `apply` of a mutating policy. */
export function applyOf(mutator: Mutator): Policy['apply'] {
  return (subject) => {
    const draft = subject.context.object;
    // This copy is never edited, so CEL can keep what it has converted of it. The draft is edited for each parameter.
    const object = { ...draft };
    const mutating = subject.workload ? mutateWorkload(mutator, subject, object) : mutate(mutator, subject, object);
    return andThen(mutating, (outcome) => {
      if (outcome.object !== object) replaceFields(draft, outcome.object);
      return outcome.remarks;
    });
  };
}

function replaceFields(draft: Unstructured, object: Unstructured): void {
  for (const key of Object.keys(draft)) if (!Object.hasOwn(object, key)) Reflect.deleteProperty(draft, key);
  for (const [key, value] of Object.entries(object)) setOwn(draft, key, value);
}

function mutate(mutator: Mutator, subject: Subject, object: Unstructured): Awaitable<Outcome> {
  const schema = schemaOf(subject.workload ? kinds.Pod : subject.request.kind, mutator.definitions);
  return mutator.program.run(subject, (evaluation) =>
    runMutations(mutator, evaluation, { object, schema, dialect: mutator.dialect }),
  );
}

function runMutations({ mutations, failurePolicy }: Mutator, evaluation: Evaluation, target: Target): Outcome {
  const { checkConditions, evaluate, describe, setObject, forgetVariables } = evaluation;
  const isKubernetes = target.dialect === 'kubernetes';
  let { object } = target;
  setObject(object);
  const early = checkConditions();
  if (early) return { object, remarks: early };

  const budget = new Budget();
  const remarks: Remark[] = [];
  for (const mutation of mutations) {
    const result = evaluate(mutation.expression);
    const apply = (value: Value): Unstructured =>
      budget.run(() => applyMutation(mutation, value, { ...target, object }));
    const after = result instanceof CelError ? result : attempt(() => apply(result));
    if (after instanceof CelError) {
      const isFatal = after instanceof FatalError;
      remarks.push({ type: isFatal ? 'failed' : remarkTypeOf(after), message: describe(mutation.expression, after) });
      // Kubernetes skips only the mutation whose error it ignores. Kyverno drops the whole policy.
      if (isFatal || failurePolicy === 'Fail' || !isKubernetes) return { object: target.object, remarks };
    } else if (after !== object) {
      object = after;
      setObject(object);
      // In Kyverno a variable keeps the value that it had when it was first read.
      if (isKubernetes) forgetVariables();
    }
  }
  return { object, remarks };
}

/**
 * Applies a policy on Pods to a workload's template. Its Pods get the policy in any case. So an error here is only
 * recorded, and a change that they would get a second time is left to them.
 */
function mutateWorkload(mutator: Mutator, subject: Subject, object: Unstructured): Awaitable<Outcome> {
  const { context, workload } = subject;
  const unchanged: Outcome = { object, remarks: [] };
  if (!workload || !isTemplateToMutate(context.request, workload)) return unchanged;

  const pod = asPod(object, workload);
  return andThen(mutate(mutator, subject, pod), (first) => {
    if (first.object === pod) return { object, remarks: first.remarks.map((remark) => ({ ...remark, type: 'note' })) };
    return andThen(mutate(mutator, subject, first.object), (second) => {
      const isSettled = second.remarks.length === 0 && sameJson(first.object, second.object);
      return isSettled ? { object: withPod(object, workload, first.object), remarks: [] } : unchanged;
    });
  });
}
