// `kube-usher/pepr`, and `pepr` in a handler's file: the API of Pepr (https://github.com/defenseunicorns/pepr).

export * as a from './a.js';
export * as kind from './a.js';
export { Capability } from './capability.js';
export { fetch } from './fluent/fetch.js';
export { K8s } from './fluent/k8s.js';
export { fetchStatus, R } from './libraries.js';
export { Log } from './log.js';
export { metricsCollector } from './metrics.js';
export { RegisterKind } from './models.js';
export { PeprModule } from './module.js';
export { PeprMutateRequest, PeprValidateRequest } from './request.js';
export * as sdk from './sdk.js';
export * as PeprUtils from './utils.js';
