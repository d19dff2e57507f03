// Calls a module's code outside a review, where nobody waits for its failure.
import { describeFailure } from '../../admission/findings.js';
import type { Log } from '../../contract/context.js';
import { errorOf, hasReadSecrets } from '../calls.js';
import { runIn, type Scope } from '../scope.js';

export interface Occasion {
  scope: Scope;
  log: Log;
  /** What the log says of a failure, such as the action and its object. */
  about: object;
  /** Set if the code is given a Secret, which its error may quote. */
  isAboutSecret?: boolean;
}

/** Gives what the code gives. As in Pepr, a failure is only logged, and the code is not tried again. */
export async function callAction(
  { scope, log, about, isAboutSecret }: Occasion,
  code: () => unknown,
): Promise<unknown> {
  try {
    return await runIn(scope, code);
  } catch (thrown) {
    const { message, stack } = describeFailure(errorOf(thrown), Boolean(isAboutSecret) || hasReadSecrets());
    log.error({ ...about, reason: message.replace(/^could not decide: /, ''), stack }, 'an action failed');
    return undefined;
  }
}
