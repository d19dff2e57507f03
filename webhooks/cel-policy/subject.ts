// What goes into one run of a policy, and what comes out.
import type { AdmissionRequest, Context, Finding, KubeObject } from '../../src/sdk.js';
import type { Workload } from './autogen.js';

/** What a policy is applied to. */
export interface Subject {
  context: Context;
  /** The request that expressions see. For a workload, its objects have the metadata and spec of the Pod template. */
  request: AdmissionRequest;
  /** Set if the request is about one of `Policy.workloads`. */
  workload?: Workload;
  /** Set only if an expression reads `namespaceObject`. It may have nothing but its name. */
  namespace?: KubeObject;
  params?: KubeObject;
}

/** What a policy has to say about a request. Its `action` and `failurePolicy` then decide the severity. */
export interface Remark {
  /**
   * - `failed`: a validation is false.
   * - `error`: a condition, a validation or a mutation could not be evaluated.
   * - `note`: something to record, such as an audit annotation.
   * - `grave error`: the parameters are missing, or an audit annotation could not be evaluated.
   * - `undecided`: a lookup failed. That says nothing about the object, so it counts as a failure of the rule.
   */
  type: 'failed' | 'error' | 'note' | 'grave error' | 'undecided';
  message: string;
  reason?: Finding['reason'];
}
