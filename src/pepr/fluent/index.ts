// `kubernetes-fluent-client` in a handler's file. Generated classes import from it, and not from Pepr.

export * as kind from '../a.js';
export { fetchStatus } from '../libraries.js';
export { GenericKind, modelToGroupVersionKind, RegisterKind } from '../models.js';
export { fetch } from './fetch.js';
export { K8s } from './k8s.js';

const WATCH_EVENTS =
  'connect network_error data_error reconnect give_up abort data old_resource_version reconnect_pending list list_error ' +
  'cache_miss inc_resync_failure_count init_cache_miss watch_error';

/** The names of a watch's events, such as `{ GIVE_UP: 'give_up' }`. */
export const WatchEvent = Object.fromEntries(WATCH_EVENTS.split(' ').map((name) => [name.toUpperCase(), name]));

export function fromEnv(name: string): string {
  const value = process.env[name];
  if (value === undefined) throw new Error(`Environment variable ${name} is not set`);
  return value;
}

/** In Pepr it waits for a kubeconfig. Here there is nothing to wait for: each call waits for its own connection. */
export function waitForCluster(): Promise<object> {
  return Promise.resolve({ name: 'usher' });
}
