// The server's half of the probe, which shows that the API server can reach usher. registration/probe.ts sends it.
import type { Decision } from '../admission/decision.js';
import { answerReview } from '../admission/answer.js';
import type { Review } from '../admission/review.js';
import { labelOf } from '../kube/objects.js';

/** The last segment of the path that the probe's webhook entry calls. */
export const PROBE_GROUP = 'probe';
export const PROBE_LABEL = 'usher-probe';
export const PROBE_MESSAGE = 'reached';

/** A probe with this label asks for the replica's report. Probes with the same value share one cluster check. */
export const QUESTION_LABEL = 'usher-probe-question';

/** The answer to a plain probe: a warning, which the API server passes on to whoever sent the probe. */
const PROBE_DECISION: Decision = {
  allowed: true,
  reports: [{ handler: PROBE_LABEL, message: PROBE_MESSAGE, cause: 'warning', effect: 'warn' }],
  patch: [],
  object: undefined,
  runs: [],
};

/** Gives what the replica has to say about itself. */
export type SelfReport = (question: string) => Promise<object>;

/**
 * Answers a probe. A report goes back as a denial: unlike a warning it is never cut, and it ends the request before any
 * validating policy can object.
 */
export async function answerProbe(review: Review, selfReport: SelfReport | undefined): Promise<string> {
  const { apiVersion, request } = review;
  const question = labelOf(request.object, QUESTION_LABEL);
  if (question === undefined || !selfReport) return answerReview(review, PROBE_DECISION);
  const status = { code: 400, message: JSON.stringify(await selfReport(question)) };
  return JSON.stringify({
    apiVersion,
    kind: 'AdmissionReview',
    response: { uid: request.uid, allowed: false, status },
  });
}
