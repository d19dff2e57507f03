import type { Handler } from '../src/sdk.js';

/** The built-in handlers by name. Each is imported only when a configuration lists it. */
export const builtIns: Record<string, () => Promise<Handler>> = {
  'image-prefix': async () => (await import('./image-prefix.js')).imagePrefix,
  'verify-image': async () => (await import('./verify-image/index.js')).verifyImage,
  'ephemeral-storage': async () => (await import('./ephemeral-storage.js')).ephemeralStorage,
  'delete-confirmation': async () => (await import('./delete-confirmation.js')).deleteConfirmation,
  'prevent-delete': async () => (await import('./prevent-delete.js')).preventDelete,
  'replica-count': async () => (await import('./replica-count.js')).replicaCount,
  'argocd-application': async () => (await import('./argocd-application/index.js')).argocdApplication,
  httpproxy: async () => (await import('./httpproxy/index.js')).httpproxy,
  'grafana-plugins': async () => (await import('./grafana-plugins.js')).grafanaPlugins,
  'cpu-request-reduce': async () => (await import('./cpu-request-reduce.js')).cpuRequestReduce,
  'pod-security': async () => (await import('./pod-security/index.js')).podSecurity,
  'configmap-merge': async () => (await import('./configmap-merge/index.js')).configMapMerge,
  'managed-resource': async () => (await import('./managed-resource/index.js')).managedResource,
  'cel-policy': async () => (await import('./cel-policy/index.js')).celPolicy,
  guardrails: async () => (await import('./guardrails/index.js')).guardrails,
};

/** The built-ins that run users' expressions in a review. A server watches them for loops, like users' code. */
export const builtInsThatMayLoop = ['cel-policy'];
