import type { Report } from '../admission/report.js';
import { copyJson } from '../base/json-copy.js';
import type { PatchOperation } from '../base/patch.js';
import type { Finding } from '../contract/finding.js';
import type { Handler } from '../contract/handler.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import { explain } from '../simulate/explain.js';
import { registryOf, type ObjectOrYaml } from './inputs.js';
import { review, type ReviewOptions } from './review.js';

export interface RunOptions<Options = unknown> extends ReviewOptions {
  /** As in `usher.yaml`: checked against the handler's schema, and its defaults filled in. */
  options?: Partial<Options>;
}

export interface RunResult<T = Unstructured> {
  allowed: boolean;
  /** As the handler returned them. */
  findings: Finding[];
  /** With the API server's defaults and, if it is allowed, the handler's edits. */
  object: T;
  patch: PatchOperation[];
  /** Why none of the handler's rules ran. Absent if one did. */
  skipped?: string;
}

/** Mutates, then validates. Rejects if the handler fails, so that a crash cannot pass for a denial. */
export async function runHandler<T extends KubeObject = Unstructured, Options = unknown>(
  handler: Handler<Options>,
  manifest: ObjectOrYaml,
  given: RunOptions<NoInfer<Options>> = {},
): Promise<RunResult<T>> {
  const registry = await registryOf(handler, given.options, 'runHandler');
  const { admission, reports, allowed, object, patch } = await review(registry, manifest, given, false);
  const [explanation] = explain(registry, admission);
  return {
    allowed,
    findings: reports.map(findingOf),
    object: object as KubeObject as T,
    patch,
    ...(!explanation?.ran && { skipped: explanation?.message }),
  };
}

/** The finding that the handler returned. */
function findingOf({ message, field, container, check, reason, cause }: Report): Finding {
  const severity = cause === 'violation' || cause === 'limit' ? undefined : (cause as Finding['severity']);
  // The copy drops what is undefined, which strict comparisons would trip over.
  return copyJson({ message, field, container, check, severity, reason });
}
