// The validations and audit annotations that all validating formats have.
import { shorten, type Finding } from '../../src/sdk.js';
import type { Expression } from '../../src/cel/compile.js';
import { CelError } from '../../src/cel/errors.js';
import { withUid } from './lookups.js';
import type { Policy } from './policy.js';
import type { Remark, Subject } from './subject.js';
import { MAX_MESSAGE_BYTES, remarkTypeOf, type Evaluation, type Program } from './program.js';
import type { Validations } from './schema.js';
import type { Path } from './source.js';

interface Validation {
  test: Expression;
  message: string;
  messageExpression: Expression | undefined;
  reason: Finding['reason'];
}

/**
 * Gives the `apply` of a validating policy. `path` leads to the list of validations; the annotations are beside it.
 * With `oneLine`, as in Kubernetes, a `messageExpression` that gives several lines is passed over.
 */
export function compileValidations(
  program: Program,
  path: Path,
  spec: Validations,
  { oneLine }: { oneLine?: boolean } = {},
): Policy['apply'] {
  const validations = (spec.validations ?? []).map(
    ({ expression, message, messageExpression, reason }, index): Validation => ({
      test: program.compile([...path, index, 'expression'], expression, ['bool']),
      message: message?.trim() || `failed expression: ${expression.trim()}`,
      messageExpression: messageExpression?.trim()
        ? program.compile([...path, index, 'messageExpression'], messageExpression, ['string'])
        : undefined,
      reason,
    }),
  );
  const annotations = (spec.auditAnnotations ?? []).map(({ key, valueExpression }, index) => {
    const at = [...path.slice(0, -1), 'auditAnnotations', index, 'valueExpression'];
    return { key, value: program.compile(at, valueExpression, ['string', 'null']) };
  });

  function validate(evaluation: Evaluation): Remark[] {
    const { checkConditions, evaluate, describe, mayHoldSecret } = evaluation;
    const early = checkConditions();
    if (early) return early;

    const remarks: Remark[] = [];
    for (const validation of validations) {
      const { test, reason } = validation;
      const result = evaluate(test);
      if (result instanceof CelError) remarks.push({ type: remarkTypeOf(result), message: describe(test, result) });
      else if (result !== true)
        remarks.push({ type: 'failed', message: messageOf(validation, evaluation, oneLine), reason });
    }
    for (const { key, value } of annotations) {
      const result = evaluate(value) ?? '';
      if (typeof result !== 'string') {
        const error = result instanceof CelError ? result : new CelError('the result must be a string or null');
        remarks.push({ type: remarkTypeOf(error, 'grave error'), message: describe(value, error) });
      } else if (result.trim()) {
        const text = mayHoldSecret(value) ? '(withheld, since it may quote a Secret)' : result.trim();
        remarks.push({ type: 'note', message: `${key}: ${shorten(text, MAX_MESSAGE_BYTES)}` });
      }
    }
    return remarks;
  }
  return (subject) => program.run(program.lookups.exist ? withUids(subject) : subject, validate);
}

/** A subject whose objects have their uid, as they always do when a cluster calls a validator. */
function withUids(subject: Subject): Subject {
  const { request, workload } = subject;
  // A Pod template has no uid in a cluster either.
  if (workload || !request.object?.metadata || request.object.metadata.uid) return subject;
  const oldObject = withUid(request.oldObject);
  const object = withUid({
    ...request.object,
    metadata: { ...request.object.metadata, uid: oldObject?.metadata?.uid },
  });
  return { ...subject, request: { ...request, object, oldObject } };
}

/** The result of the `messageExpression`, or else the `message`. */
function messageOf(
  { message, messageExpression }: Validation,
  { evaluate, mayHoldSecret }: Evaluation,
  oneLine?: boolean,
): string {
  if (!messageExpression) return message;
  const result = evaluate(messageExpression);
  const text = typeof result === 'string' && !mayHoldSecret(messageExpression) ? result.trim() : '';
  return text === '' || (oneLine && text.includes('\n')) || Buffer.byteLength(text) > MAX_MESSAGE_BYTES
    ? message
    : text;
}

/** What follows from a list of `validationActions`: the gravest of them. */
export function actionOf(actions: string[]): Policy['action'] {
  if (actions.includes('Deny')) return 'violation';
  return actions.includes('Warn') ? 'warning' : 'audit';
}
