// Makes a rule of each Mutate and Validate.
import { describeFailure } from '../admission/findings.js';
import { copyJson } from '../base/json-copy.js';
import { parseJson, stringifyJson } from '../base/json-text.js';
import type { Context } from '../contract/context.js';
import type { Finding } from '../contract/finding.js';
import type { Rule } from '../contract/rule.js';
import type { KubeObject } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { carriesSecret } from '../kube/secrets.js';
import { FINALIZER, type MutateAction, type Selection, type ValidateAction } from './binding.js';
import { hasReadSecrets } from './calls.js';
import { passes } from './filters.js';
import { afterValidation, findingsOf, hookedReview } from './hooks.js';
import { uuidOf, type Part } from './part.js';
import { toleratesErrors } from './registration.js';
import { PeprMutateRequest, PeprValidateRequest, type ValidateResponse } from './request.js';
import { inReview, mutatingRule, ruleFor, type Mutation } from './rule.js';
import { decodeSecret, type SecretData } from './secret.js';

const ANNOTATION_KEY = /^[a-z0-9]([-a-z0-9.]*[a-z0-9])?\/[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;

export function rulesOf(part: Part): Rule<KubeObject>[] {
  return part.bindings.flatMap(({ type, selection, action }) => {
    if (type === 'Mutate') return mutator(part, selection, action);
    if (type === 'Validate') return validator(part, selection, action);
    // Pepr adds the finalizer whichever event the chain names.
    if (type === 'Finalize') return mutator(part, { ...selection, operations: ['CREATE', 'UPDATE'] }, addFinalizer);
    return [];
  });
}

function addFinalizer({ Raw, Request }: PeprMutateRequest<KubeObject>): void {
  const metadata = (Raw.metadata ??= {});
  const isTerminating = Request.operation === 'UPDATE' && metadata.deletionTimestamp;
  if (isTerminating || metadata.finalizers?.includes(FINALIZER)) return;
  metadata.finalizers = [...(metadata.finalizers ?? []), FINALIZER];
}

function mutator(part: Part, selection: Selection, action: MutateAction<KubeObject>): Rule<KubeObject> {
  const { module, link } = part;
  const isTolerant = toleratesErrors(part);
  // Pepr records in an annotation how each capability's action went.
  const statusKey = `${uuidOf(part)}.pepr.dev/${part.spelling}`;
  // A finalizer gets it outside a module too, since it tells who is to release the object.
  const hasStatus = (module !== undefined || action === addFinalizer) && ANNOTATION_KEY.test(statusKey);

  return mutatingRule(selection, async (context): Promise<Mutation> => {
    const hooked =
      module?.hooks.beforeHook || module?.hooks.afterHook ? await hookedReview(part, context, 'mutate') : undefined;
    const admission = hooked?.request ?? (context.request as AdmissionRequest);
    if (!passes(selection.filters, admission)) return {};
    const { object, encode } = open(hooked?.withEdits(context.object) ?? context.object, admission);
    const request = new PeprMutateRequest(object, admission);
    const setStatus = (status: string): unknown => hasStatus && request.SetAnnotation(statusKey, status);

    let findings: Finding[] | undefined;
    setStatus('started');
    try {
      await inReview(link, context, () => action(request, selection.log));
      setStatus('succeeded');
    } catch (error) {
      if (!isTolerant) throw error;
      findings = [{ ...failureOf(error, context), severity: 'warning' }];
      setStatus('warning');
    }
    const edited = asSent(request.Raw) as KubeObject & SecretData;
    encode?.(edited);
    return { object: hooked?.withoutEdits(context.object, edited) ?? edited, findings };
  });
}

/** A copy of an object as Pepr would send it: a Date becomes text, and an instance of a class becomes a map. */
function asSent(object: KubeObject): unknown {
  try {
    return copyJson(object);
  } catch {
    // It holds such a value. Going through text is not the first try, since it costs a third of a review.
    return copyJson(parseJson(stringifyJson(object)));
  }
}

function validator(part: Part, selection: Selection, action: ValidateAction<KubeObject>): Rule<KubeObject> {
  const { module, link } = part;
  const isTolerant = toleratesErrors(part);
  return {
    ...ruleFor(selection),
    async validate(context) {
      const hooked = module?.hooks.beforeHook ? await hookedReview(part, context, 'validate') : undefined;
      const admission = hooked?.request ?? (context.request as AdmissionRequest);
      if (!passes(selection.filters, admission)) return [];
      const { object } = open(hooked?.withEdits(context.object) ?? context.object, admission);
      const request = new PeprValidateRequest(object, admission);

      let verdict: ValidateResponse;
      try {
        verdict = await inReview(link, context, () => action(request, selection.log));
        if (typeof verdict?.allowed !== 'boolean') {
          throw new TypeError('Validate gave no verdict; return request.Approve() or request.Deny(…)');
        }
      } catch (error) {
        if (!isTolerant) throw error;
        // Pepr denies here whatever `onError` says, and the rule's failure policy would let the object in.
        verdict = { allowed: false, statusCode: 500, statusMessage: failureOf(error, context).message };
      }
      return module?.hooks.afterHook ? afterValidation(part, context, verdict) : findingsOf(verdict);
    },
  };
}

/** A copy of the object for one action to edit, which in Pepr even a validator may. A Secret's data is decoded. */
function open(
  object: KubeObject,
  { resource }: AdmissionRequest,
): { object: KubeObject; encode?: (edited: SecretData) => void } {
  const copy = copyJson(object) as KubeObject & SecretData;
  const isSecret = resource.group === '' && resource.resource === 'secrets';
  return { object: copy, encode: isSecret ? decodeSecret(copy) : undefined };
}

/** Describes and logs an error that the engine will not see. */
function failureOf(error: unknown, { request, log }: Context<KubeObject>): Finding {
  const { message, stack } = describeFailure(error, hasReadSecrets() || carriesSecret(request as AdmissionRequest));
  log.error({ uid: request.uid, reason: message, stack }, 'an action failed');
  return { message };
}
