// What a handler's file gets when it imports Pepr or its client, whether or not those are installed.
import * as kinds from './a.js';
import * as fluent from './fluent/index.js';
import * as pepr from './index.js';
import { clientModels } from './libraries.js';
import { currentScope } from './scope.js';
import { setVariables } from './settings.js';

const enumOf = (...names: string[]): object => Object.fromEntries(names.map((name) => [name, name]));

/** The values that modules import from inner files, such as `pepr/dist/lib/enums`. Those files move between versions. */
const INNER = {
  ...fluent,
  ...pepr,
  ...pepr.sdk,
  ...pepr.PeprUtils,
  WatchPhase: { Added: 'ADDED', Modified: 'MODIFIED', Deleted: 'DELETED', Bookmark: 'BOOKMARK', Error: 'ERROR' },
  FetchMethods: enumOf('APPLY', 'DELETE', 'GET', 'LOG', 'PATCH', 'PATCH_STATUS', 'POST', 'PUT', 'WATCH'),
  Operation: enumOf('CREATE', 'UPDATE', 'DELETE', 'CONNECT'),
  Event: { ...enumOf('CREATE', 'UPDATE', 'DELETE'), CREATE_OR_UPDATE: 'CREATEORUPDATE', ANY: '*' },
  OnError: { AUDIT: 'audit', IGNORE: 'ignore', REJECT: 'reject' },
  isWatchMode: (): boolean => currentScope()?.link.role === 'watcher',
  isBuildMode: (): boolean => process.env.PEPR_MODE === 'build',
  isDevMode: (): boolean => process.env.PEPR_MODE === 'dev',
};

/** The module for an import of `pepr`, `kubernetes-fluent-client`, a path inside either, or `kube-usher/pepr`. */
export function providedAs(path: string): object {
  if (path === 'pepr' || path === 'kube-usher/pepr') return pepr;
  if (path === 'kubernetes-fluent-client') return { ...fluent, models: clientModels() };
  if (path === 'pepr/usher/models') return clientModels();
  if (path === 'pepr/usher/variables') return { setVariables };
  const [, member] = /^pepr\/usher\/(\w+)$/.exec(path) ?? [];
  if (member) return Reflect.get(pepr, member) as object;
  if (/\/upstream(\.js)?$/.test(path)) return kinds;
  if (/\/logger(\.js)?$/.test(path)) return { default: pepr.Log };
  return INNER;
}
