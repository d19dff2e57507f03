// The defaults of workloads and autoscalers. They follow Kubernetes' pkg/apis/apps, batch and autoscaling.
import { copyJson } from '../../base/json-copy.js';
import { at, each, fill, type Defaulter, type Fields } from './fields.js';

const LARGEST_INT32 = 2 ** 31 - 1;

export const WORKLOAD_DEFAULTS: Record<string, Defaulter> = {
  'apps.v1.DeploymentSpec': (spec) =>
    fill(spec, { replicas: 1, revisionHistoryLimit: 10, progressDeadlineSeconds: 600 }),
  'apps.v1.DeploymentStrategy': (strategy) =>
    defaultRollingUpdate(strategy, { maxSurge: '25%', maxUnavailable: '25%' }),
  'apps.v1.DaemonSetSpec': (spec) => fill(spec, { revisionHistoryLimit: 10 }),
  'apps.v1.DaemonSetUpdateStrategy': (strategy) => defaultRollingUpdate(strategy, { maxSurge: 0, maxUnavailable: 1 }),
  'apps.v1.DaemonSet'({ metadata }) {
    // The API server's own type has a field for this annotation, and writes the annotation from it.
    fill(metadata, { annotations: {} });
    fill(at(metadata, 'annotations'), { [TEMPLATE_GENERATION]: '0' });
  },
  'apps.v1.ReplicaSetSpec': (spec) => fill(spec, { replicas: 1 }),
  'apps.v1.StatefulSetSpec'(spec) {
    fill(spec, {
      replicas: 1,
      revisionHistoryLimit: 10,
      podManagementPolicy: 'OrderedReady',
      persistentVolumeClaimRetentionPolicy: {},
    });
    fill(spec.persistentVolumeClaimRetentionPolicy, { whenDeleted: 'Retain', whenScaled: 'Retain' });
    for (const claim of each(spec.volumeClaimTemplates)) {
      Object.assign(claim, { apiVersion: 'v1', kind: 'PersistentVolumeClaim' });
    }
  },
  'apps.v1.StatefulSetUpdateStrategy'(strategy) {
    // Unlike the other workloads, one that names the type gets no `rollingUpdate`.
    if (strategy.type === undefined) fill(strategy, { type: 'RollingUpdate', rollingUpdate: {} });
    fill(strategy.rollingUpdate, { partition: 0 });
  },
  'core.v1.ReplicationController'(controller) {
    fill(controller.spec, { selector: templateLabelsOf(controller) });
    fill(controller.metadata, { labels: templateLabelsOf(controller) });
  },
  'batch.v1.Job': defaultJob,
  'batch.v1.PodFailurePolicyOnPodConditionsPattern': (pattern) => fill(pattern, { status: 'True' }),
  'batch.v1.CronJobSpec': (spec) =>
    fill(spec, {
      concurrencyPolicy: 'Allow',
      suspend: false,
      successfulJobsHistoryLimit: 3,
      failedJobsHistoryLimit: 1,
    }),
  'autoscaling.v1.HorizontalPodAutoscaler'({ metadata, spec }) {
    fill(spec, { minReplicas: 1 });
    // This version keeps all metrics but the CPU's in an annotation.
    const hasMetrics = at(metadata, 'annotations')?.['autoscaling.alpha.kubernetes.io/metrics'];
    if (!hasMetrics) fill(spec, { targetCPUUtilizationPercentage: 80 });
  },
  'autoscaling.v2.HorizontalPodAutoscalerSpec'(spec) {
    const resource = { name: 'cpu', target: { type: 'Utilization', averageUtilization: 80 } };
    fill(spec, { minReplicas: 1, metrics: [{ type: 'Resource', resource }] });
  },
  'autoscaling.v2.HorizontalPodAutoscalerBehavior'(behavior, written) {
    const policy = (type: string, value: number): Fields => ({ type, value, periodSeconds: 15 });
    fill(behavior, { scaleUp: {}, scaleDown: {} });
    fill(behavior.scaleUp, {
      stabilizationWindowSeconds: 0,
      selectPolicy: 'Max',
      policies: [policy('Pods', 4), policy('Percent', 100)],
    });
    fill(behavior.scaleDown, { selectPolicy: 'Max', policies: [policy('Percent', 100)] });
    // A list that was written empty stays empty, and is left out.
    for (const direction of ['scaleUp', 'scaleDown']) {
      const policies = at(written, direction)?.policies;
      if (Array.isArray(policies) && policies.length === 0) delete at(behavior, direction)?.policies;
    }
  },
};

export const TEMPLATE_GENERATION = 'deprecated.daemonset.template.generation';

function defaultRollingUpdate(strategy: Fields, defaults: Fields): void {
  fill(strategy, { type: 'RollingUpdate' });
  if (strategy.type === 'RollingUpdate') {
    strategy.rollingUpdate ??= {};
    fill(strategy.rollingUpdate, defaults);
  } else {
    fill(strategy.rollingUpdate, { maxSurge: 0, maxUnavailable: 0 });
  }
}

function templateLabelsOf(workload: Fields): Fields | undefined {
  const labels = at(workload, 'spec.template.metadata.labels');
  return labels && copyJson(labels);
}

/** The defaults of a Job. The Job template of a CronJob gets none of them. */
function defaultJob(job: Fields): void {
  const spec = at(job, 'spec');
  if (!spec) return;
  if (spec.parallelism === undefined) fill(spec, { completions: 1, parallelism: 1 });
  fill(spec, {
    backoffLimit: spec.backoffLimitPerIndex === undefined ? 6 : LARGEST_INT32,
    completionMode: 'NonIndexed',
    manualSelector: false,
    podReplacementPolicy: spec.podFailurePolicy ? 'Failed' : 'TerminatingOrFailed',
    suspend: false,
  });
  // A Job without labels shares its template's map, as in Kubernetes, so it also gets the labels added there later.
  fill(job.metadata, { labels: at(spec, 'template.metadata.labels') });
}
