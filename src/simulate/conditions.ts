import { WILDCARD_CONDITION } from '../admission/match.js';
import type { Group } from '../admission/groups.js';
import type { ConditionsResult } from '../cel/match-conditions.js';
import type { AdmissionRequest } from '../kube/request.js';

const OPTIONS_KINDS = { CREATE: 'CreateOptions', UPDATE: 'UpdateOptions', DELETE: 'DeleteOptions', CONNECT: undefined };

/** Evaluates the rules' match conditions for one request in place of the API server, and remembers the results. */
export class MatchConditions {
  /** The condition that last kept each group from being called, by the group's name. */
  readonly unmet = new Map<string, string>();
  /** What was assumed. */
  readonly notes = new Set<string>();

  async evaluate(group: Group, request: AdmissionRequest): Promise<ConditionsResult> {
    // The engine applies usher's own conditions itself.
    const conditions = group.settings.matchConditions.filter((condition) => condition !== WILDCARD_CONDITION);
    if (conditions.length === 0) return {};
    // CEL is loaded only here, so that a configuration without match conditions does not pay for it.
    const { evaluateConditions } = await import('../cel/match-conditions.js');
    const result = evaluateConditions(conditions, asRealWrite(request));
    if (result.unmet) this.unmet.set(group.name, result.unmet);
    for (const name of result.unsupported ?? []) {
      this.notes.add(`only a cluster can evaluate the match condition ${name}; it is taken to be true`);
    }
    return result;
  }
}

/** Handlers are told that a simulation is a dry run. It predicts the real write, so that is what conditions see. */
function asRealWrite(request: AdmissionRequest): AdmissionRequest {
  const kind = OPTIONS_KINDS[request.operation];
  const options = request.options ?? (kind ? { apiVersion: 'meta.k8s.io/v1', kind } : undefined);
  return { ...request, dryRun: false, options };
}
