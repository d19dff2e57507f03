// What a replica says about itself when `usher status` or `usher override` asks it through the probe.
import type { Override } from '../admission/override.js';
import type { Mode } from '../admission/binding.js';
import type { UnservedMatch } from '../config/unserved.js';

export interface HandlerState {
  name: string;
  /** Its mode before any override. */
  mode: Mode;
  /** The variable that made this mode softer than the file's. */
  softenedBy?: string;
  strict?: boolean;
}

export interface UnservedRule extends UnservedMatch {
  handler: string;
}

export interface ReplicaReport {
  /** The host, which is the Pod's name, and a random part. */
  name: string;
  /** The namespace that it takes overrides from. */
  namespace: string;
  configurationHash?: string;
  handlers: HandlerState[];
  overrides: Override[];
  /** Whether it would see a new override now. */
  followsOverrides: boolean;
  /** Absent if it has no cluster, or could not ask it. */
  unserved?: UnservedRule[];
  /** The rights that it needs and lacks. Absent if it has no cluster, or could not ask it. */
  missingRights?: string[];
  /** The API server's reason for denying the Lease, if that keeps a handler's controller from running. */
  leaseDenial?: string;
}
