export const SEVERITIES = ['violation', 'warning', 'audit', 'malformed', 'failure'] as const;
export type Severity = (typeof SEVERITIES)[number];

/**
 * The reasons that a denial can give, with their HTTP codes. `Unauthorized` is left out, because kubectl would ask
 * the user to log in.
 */
export const REASONS = { BadRequest: 400, Forbidden: 403, RequestEntityTooLarge: 413, Invalid: 422 } as const;

/** Something that a handler has to say about an object. The engine decides what follows from it. */
export interface Finding {
  /** What is wrong, then how to fix it: `is 1; set it to 2 or more`. */
  message: string;
  /** A path such as `spec.containers[0].image`. */
  field?: string;
  /** The container concerned, so that an exception can name it. */
  container?: string;
  /** Which of the handler's checks found it, so that an exception can name it. */
  check?: string;
  /**
   * A `violation` (the default) is denied in `enforce` mode. A `warning` never denies, and `audit` is only recorded.
   * A `malformed` object is denied with code 400 in every mode. A `failure` says that the rule could not decide about
   * this `field`. It counts as a throw does, but the other findings stand, and so do a mutator's edits.
   */
  severity?: Severity;
  /** Set on a `failure` that the object's author could have provoked. It then denies under every failure policy. */
  failsClosed?: boolean;
  /**
   * Set if the handler's own mutator would have mended this. Only `enforce` applies that mutator's edits, so the other
   * modes drop the finding.
   */
  enforceOnly?: boolean;
  /** The status of the denial. If there are several violations, the first one decides. Default `Forbidden`. */
  reason?: keyof typeof REASONS;
}

export const IMPACTS = ['low', 'medium', 'high', 'critical'] as const;

/** What a handler declares about one of its checks. */
export interface CheckInfo {
  /** What it demands, in a few words. */
  title: string;
  description?: string;
  /** How grave a finding is. It becomes the severity in SARIF and PolicyReports, and never changes a verdict. */
  impact?: (typeof IMPACTS)[number];
}

/** What a rule's function returns: nothing, one finding or several. A generator can yield any number. */
export type Findings = Finding | Finding[] | Generator<Finding, void> | void;
