/** The files of a Pepr module whose capability `demo` has this code, from line 4 of demo.ts. */
export const moduleWith = (code, settings = {}, options = '{}') => ({
  'package.json': { description: 'A module', pepr: { uuid: 'test', onError: 'reject', ...settings } },
  'pepr.ts': `import { PeprModule } from 'pepr';
    import cfg from './package.json';
    import { Demo } from './demo';
    new PeprModule(cfg, [Demo], ${options});`,
  'demo.ts': `import { a, Capability, fetch, K8s, kind, Log, metricsCollector, R, RegisterKind, sdk } from 'pepr';
    export const Demo = new Capability({ name: 'demo', description: '' });
    const { When } = Demo;
    ${code}`,
});
