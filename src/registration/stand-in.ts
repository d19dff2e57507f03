// `helm upgrade --force` replaces the webhook configurations with empty ones. So the chart first makes a copy of each,
// the stand-in, which enforces until the original is filled again. The leader then deletes it.
import type { Phase } from '../admission/binding.js';
import { ANNOTATIONS, STAND_IN_NAME } from '../config/names.js';
import type { WritableCluster } from '../contract/cluster.js';
import { annotationOf } from '../kube/objects.js';
import { CONFIGURATION_KINDS, type WebhookConfiguration } from './webhook-configurations.js';

/**
 * How long a stand-in waits for an upgrade that may have failed before it wrote anything. That is less than a step of
 * a rotation, so its copy of the token and the authority is still good.
 */
const LONGEST_SECONDS = 60;

/**
 * Deletes the stand-in once the upgrade has rewritten the original, `filled`, or after `LONGEST_SECONDS`. Says whether
 * the stand-in is gone.
 */
export async function retireStandIn(
  cluster: WritableCluster,
  phase: Phase,
  filled: WebhookConfiguration,
): Promise<boolean> {
  const kind = CONFIGURATION_KINDS[phase];
  const standIn = await cluster.live.get(kind, STAND_IN_NAME);
  if (!standIn) return true;

  const { uid, creationTimestamp = '' } = standIn.metadata ?? {};
  const isWritten = annotationOf(filled, ANNOTATIONS.upgrade) === annotationOf(standIn, ANNOTATIONS.upgrade);
  const isOverdue = Date.now() - Date.parse(creationTimestamp) > LONGEST_SECONDS * 1000;
  if (!isWritten && !isOverdue) return false;
  await cluster.delete(kind, { name: STAND_IN_NAME, uid });
  return true;
}
