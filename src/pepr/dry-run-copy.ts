// Gives the dry runs of a module that writes to a copy of it, which never does.
//
// A scope cannot follow work through the module's own variables. In a shared queue, a real review would make a dry
// run's write. And after a dry run has noted a write as done, a real review would skip it. A copy shares no variable.
import { describeFailure } from '../admission/findings.js';
import { resumeInTurn } from '../admission/supervisor.js';
import type { ReplicaContext } from '../contract/controller.js';
import type { Behaviour, Handler } from '../contract/handler.js';
import type { Site } from '../contract/site.js';
import { hasReadSecrets } from './calls.js';
import { handlersOf } from './module.js';
import type { ModuleOptions } from './part.js';
import { passedOn } from './rule.js';
import { Link } from './scope.js';
import { runTopLevel, type Compiled } from './top-level.js';

const WRITES =
  /\.(Apply|Create|Patch|PatchStatus|Delete|Evict|Scale|Finalize|Raw)\(|\b(setItem|removeItem|writeEvent|fetch)\w*\(/;

/** The copy is made at the first dry run that a server with a cluster gets. */
export function withCopyForDryRuns(handlers: Handler[], file: Compiled): Handler[] {
  if (!WRITES.test(file.code)) return handlers;
  let copying: Promise<Handler[]> | undefined;

  async function copyOf(replica: ReplicaContext, { readOnlyUrls }: ModuleOptions): Promise<Handler[]> {
    const link = new Link('dry runs');
    link.readOnlyUrls = readOnlyUrls;
    link.connect(replica);
    return handlersOf((await runTopLevel(file, link)).load);
  }

  async function rulesOfCopy(
    { name }: Handler,
    options: ModuleOptions,
    site: Site,
    real: ReplicaContext,
  ): Promise<Behaviour['rules'] | undefined> {
    const replica = { ...real, isDryRun: true };
    try {
      const copy = (await (copying ??= copyOf(replica, options))).find((one) => one.name === name);
      const behaviour = await copy?.setup(options, site);
      await behaviour?.onEveryReplica?.(replica);
      return behaviour?.rules;
    } catch (error) {
      const { message: reason, stack } = describeFailure(error, hasReadSecrets());
      site.log.error({ handler: site.name, reason, stack }, 'no copy of a Pepr module could be made for dry runs');
      return undefined;
    }
  }

  return handlers.map((handler) => ({
    ...handler,
    setup(options, site) {
      const behaviour = handler.setup(options, site) as Behaviour;
      let replica: ReplicaContext | undefined;
      let rules: Promise<Behaviour['rules'] | undefined> | undefined;
      return {
        ...behaviour,
        rules: passedOn(behaviour.rules, (review) => {
          if (!replica || !review.request.dryRun) return undefined;
          return resumeInTurn(review, (rules ??= rulesOfCopy(handler, options as ModuleOptions, site, replica)));
        }),
        onEveryReplica(context) {
          replica = context;
          return behaviour.onEveryReplica?.(context);
        },
      };
    },
  }));
}
