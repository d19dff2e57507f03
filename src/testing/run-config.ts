import { fileURLToPath } from 'node:url';
import { mutationsOf, type Mutation } from '../admission/mutations.js';
import { jsonOfReport, type Level } from '../admission/report.js';
import { copyJson } from '../base/json-copy.js';
import type { PatchOperation } from '../base/patch.js';
import { readConfig } from '../config/read.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { ObjectOrYaml } from './inputs.js';
import { review, type ReviewOptions } from './review.js';

export interface ConfigRunOptions extends ReviewOptions {
  /** The variables that usher and its handlers see, such as `USHER_MODE_IMAGE_PREFIX`. Default: none. */
  env?: Record<string, string>;
}

/** A finding, as `usher check --output json` gives it. */
export interface ConfigFinding {
  handler: string;
  level: Level;
  message: string;
  field?: string;
  container?: string;
  check?: string;
  /** Set if it is about the Pod that a workload would create. */
  pod?: true;
  /** Why it is excused. */
  reason?: string;
}

export interface ConfigResult<T = Unstructured> {
  /** False too for a workload whose Pod would be denied. */
  allowed: boolean;
  findings: ConfigFinding[];
  /** The findings that an exception or `allowExisting` excused. */
  excused: ConfigFinding[];
  /** With the API server's defaults and, if it is allowed, the mutators' edits. */
  object: T;
  patch: PatchOperation[];
  /** Which mutator changed which paths of the object, even if it was then denied. */
  mutations: Mutation[];
  /** The Pod that a workload would create, after the mutators. */
  pod?: Unstructured;
}

/** Puts an object through all handlers of a `usher.yaml`, with its modes and exceptions. Rejects if a handler fails. */
export async function runConfig<T extends KubeObject = Unstructured>(
  file: string | URL,
  manifest: ObjectOrYaml,
  given: ConfigRunOptions = {},
): Promise<ConfigResult<T>> {
  // The loader brings the compiler for handler files, which tests of a single handler should not wait for.
  const { loadConfiguration } = await import('../app/load.js');
  const source = await readConfig(typeof file === 'string' ? file : fileURLToPath(file));
  const registry = await loadConfiguration(source, { env: given.env });
  const { admission, reports, allowed, object, patch } = await review(registry, manifest, given, true);
  // The copy drops what is undefined, which strict comparisons would trip over.
  const findings = copyJson(reports.map(jsonOfReport)) as ConfigFinding[];
  return {
    allowed,
    findings: findings.filter(({ level }) => level !== 'excused'),
    excused: findings.filter(({ level }) => level === 'excused'),
    object: object as KubeObject as T,
    patch,
    mutations: mutationsOf(admission.runs),
    ...(admission.pod?.object && { pod: copyJson(admission.pod.object) }),
  };
}
