// Keeps a forged owner reference from excusing an update.
import { mayBeController } from '../kube/lineage.js';
import { excuseExisting } from './existing.js';
import { readFindings, reportOn } from './findings.js';
import { exceptionsFor, invoke, onStoredObject, type Task } from './invoke.js';
import type { Report } from './report.js';

/**
 * Takes back the excuse of each new violation that is excused only through the object's owner, unless a controller is
 * writing. Otherwise anyone could store a clean Pod that names an excused owner, and then change its image.
 */
export async function withoutNewExcusesByOwner(task: Task, reports: Report[]): Promise<Report[]> {
  const { binding, group, request } = task;
  const { operation, oldObject: stored } = request;
  if (operation !== 'UPDATE' || !stored || mayBeController(request, binding.workloadKinds)) return reports;

  const exceptions = exceptionsFor(task).filter(({ state, isThroughOwner }) => state === 'inForce' && !isThroughOwner);
  const withoutOwner = reports.map((report): Report => {
    const { exception, cause, standsFor, failsClosed } = report;
    if (!exception || (cause !== 'violation' && cause !== 'limit' && !failsClosed)) return report;
    const [finding] = readFindings(report);
    return { ...reportOn(finding!, { binding, group, exceptions }, cause), standsFor };
  });
  if (withoutOwner.every(({ effect }, index) => effect === reports[index]!.effect)) return reports;

  const again = onStoredObject(task, Object.freeze({ ...request, object: stored }));
  const existing = await invoke(again, stored);
  task.seconds = again.seconds;
  // A violation that the stored object has too is not new, so it keeps its first report, with the owner's excuse.
  return excuseExisting(withoutOwner, existing, () => true).map((report, index) =>
    report === withoutOwner[index] ? report : reports[index]!,
  );
}
