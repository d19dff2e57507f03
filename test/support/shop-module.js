// The module in test/fixtures/pepr/module, and the means to run it under the real Pepr. The benchmark uses this too.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

export const SHOP_MODULE = join(import.meta.dirname, '../fixtures/pepr/module');
const PEER_PACKAGES = join(import.meta.dirname, '../../bench/peers/node_modules');

/** The kind that the module runs. It takes any content. */
export const WIDGET = { group: 'example.com', version: 'v1', kind: 'Widget', resource: 'widgets' };
const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
export const WIDGET_CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'widgets.example.com' },
  spec: {
    group: WIDGET.group,
    scope: 'Namespaced',
    names: { kind: WIDGET.kind, plural: WIDGET.resource },
    versions: [{ name: WIDGET.version, served: true, storage: true, schema, subresources: { status: {} } }],
  },
};

const START = `
import { shop } from './pepr.ts';
// Pepr hands this to server.listen. A bare number would bind every interface.
shop.start({ port: Number(process.env.PORT), host: '127.0.0.1' });`;

/** Compiles the module into `folder` as `pepr build` does, with Pepr left outside. Gives the program's path. */
export async function buildForPepr(folder) {
  if (!existsSync(join(PEER_PACKAGES, 'pepr'))) {
    throw new Error('Pepr is not installed; run: npm ci --prefix bench/peers --ignore-scripts --legacy-peer-deps');
  }
  const outfile = join(folder, 'shop.cjs');
  const stdin = { contents: START, resolveDir: SHOP_MODULE };
  await build({ stdin, outfile, bundle: true, keepNames: true, platform: 'node', packages: 'external' });
  return outfile;
}

/** The variables of one of Pepr's two Deployments, apart from its port and certificate. */
export function peprVariables(role, kubeconfig) {
  return {
    NODE_PATH: PEER_PACKAGES,
    KUBECONFIG: kubeconfig,
    PEPR_WATCH_MODE: String(role === 'watcher'),
    LOG_LEVEL: 'warn',
    SHOP_CURRENCY: 'EUR',
  };
}
