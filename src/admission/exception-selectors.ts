// Applies the exceptions that select namespaces by their labels.
import { kinds } from '../kube/kinds.js';
import { outcomeOf, type Run } from './decision.js';
import { hasExpired, type Fit } from './exceptions.js';
import { describeFailure } from './findings.js';
import { exceptionsFor, reportsOnFailure, type Task } from './invoke.js';
import type { Report } from './report.js';

/**
 * Runs a rule, and runs it again if the Namespace's labels bring in another exception. They are read only once there is
 * something to excuse, so a clean object costs no lookup, and `usher check` can pass it without its Namespace.
 */
export async function runWithSelectedExceptions(task: Task, run: (task: Task) => Promise<Run>): Promise<Run> {
  const first = await run(task);
  if (first.reports.length === 0 && !first.change) return first;
  if (!task.binding.exceptions.some(({ namespaceSelector }) => namespaceSelector)) return first;
  const matters = (fit: Fit): boolean => first.change !== undefined || first.reports.some((one) => mayExcuse(fit, one));
  const waiting = exceptionsFor(task).filter((fit) => fit.state === 'needsLabels' && matters(fit));
  if (waiting.length === 0) return first;

  const { services, deadline, request } = task;
  const cluster = services.lookups(deadline);
  const current = waiting.filter(({ exception }) => !hasExpired(exception));
  // Offline, skip the lookup if all of these exceptions have expired. They would only add a remark, and a missing
  // Namespace would make the verdict unknown.
  if (current.length === 0 && cluster.offline) return first;
  let informed: Task;
  try {
    const namespace = await deadline.race(cluster.get(kinds.Namespace, request.namespace ?? ''));
    informed = { ...task, namespaceLabels: namespace?.metadata?.labels };
    // Match the selectors inside the `try`. If `usher check` lacks the Namespace, the lookup gives a stand-in, which
    // throws only when a selector reads one of its unknown labels.
    const selected = exceptionsFor(informed).filter(({ state }) => state !== 'needsLabels');
    if (!selected.some((fit) => waiting.some(({ exception }) => exception === fit.exception))) return first;
  } catch (error) {
    return current.length > 0 ? undecided(first, task, current, error) : first;
  }
  return run(informed);
}

function mayExcuse({ covers }: Fit, report: Report): boolean {
  if (report.effect === 'excuse' || report.cause === 'malformed') return false;
  return report.standsFor !== undefined || covers(report);
}

/**
 * The run of a rule whose Namespace could not be read. A finding that might have been excused becomes a failure, but
 * keeps its effect under every failure policy: an exception that cannot be shown to apply lets nothing in.
 */
function undecided(run: Run, task: Task, waiting: Fit[], error: unknown): Run {
  const { message: why } = describeFailure(error, false);
  const inDoubt = (report: Report): Report =>
    waiting.some((fit) => mayExcuse(fit, report))
      ? { ...report, cause: 'failure', message: `${report.message} (an exception may apply, but usher ${why})` }
      : report;
  const reports = [...run.reports.map(inDoubt), ...(run.change ? reportsOnFailure(task, error) : [])];
  return { ...run, reports, outcome: outcomeOf(reports, false), change: undefined };
}
