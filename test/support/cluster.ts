import { join } from 'node:path';
import { kinds } from '../../dist/src/kube/kinds.js';
import { loadRegistry } from '../../dist/src/cli/registry.js';
import { discoverKinds } from '../../dist/src/cluster/discovery.js';
import { pathOf } from '../../dist/src/cluster/client.js';
import { unlessAbsent } from '../../dist/src/cluster/lookups.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { requireProgram } from '../../dist/src/sandbox/programs.js';
import { grantAccess, register } from '../../dist/src/sandbox/install.js';
import { waitFor } from '../../dist/src/sandbox/wait.js';
import { afterFile, project, run, serve } from './cli.js';
import { startTestPlane } from './control-plane.js';

/** kubectl for one kubeconfig. `args` is a list, or text to split at spaces; `input` is text or an object. */
export function kubectlFor(kubeconfig) {
  const attempt = (args, input) =>
    run(requireProgram('kubectl'), typeof args === 'string' ? args.split(' ') : args, {
      env: { KUBECONFIG: kubeconfig, KUBECACHEDIR: `${kubeconfig}.cache` },
      input: typeof input === 'object' ? JSON.stringify(input) : input,
    });
  const kubectl = async (args, input) => {
    const result = await attempt(args, input);
    if (result.code !== 0) throw new Error(`kubectl ${args}: ${result.stderr}`);
    return result;
  };
  /** `kubectl` throws if the command fails; `attempt` does not. `get` gives the parsed object. */
  return { kubectl, attempt, get: async (args) => JSON.parse((await kubectl(`get ${args} -o json`)).stdout) };
}

/** A real control plane for one test file. With `controllers`, kube-controller-manager runs too. */
export async function startCluster({ controllers = false, moreControllers, apiServerFlags } = {}) {
  const plane = await startTestPlane({ controllers, moreControllers, apiServerFlags });
  afterFile(() => plane.stop());
  let current;

  /**
   * Runs `usher serve` under its generated RBAC, with its CRDs, and registers it in place of the one before.
   * `replica` starts one more process, which is not registered.
   */
  async function install({ config, files, env, args = [] }) {
    const cwd = await project(config, files);
    const registry = await loadRegistry({ config: join(cwd, 'usher.yaml') }, { env: env ?? {} });
    const kubeconfig = await grantAccess(plane, registry);

    async function replica(own = {}) {
      const flags = [`--kubeconfig=${kubeconfig}`, ...args, ...(own.args ?? [])];
      const server = await serve({ cwd, env: { ...env, ...own.env }, args: flags });
      await waitFor('usher to be ready', async () => (await server.http('/readyz')).status === 200);
      /** A crash, after which the next leader does not have to wait for the Lease to expire. */
      const kill = async () => {
        await server.stop('SIGKILL');
        const key = { namespace: registry.namespace, name: 'usher' };
        await unlessAbsent(writesTo(plane.client).patch(kinds.Lease, key, { spec: { holderIdentity: null } }));
      };
      return { ...server, kubeconfig, kill, replica };
    }

    const server = await replica();
    await register(plane, registry, {
      address: { url: `https://127.0.0.1:${server.port}` },
      ca: server.ca,
      token: server.token,
    });
    await current?.stop();
    return (current = server);
  }

  /** Waits until discovery, which kubectl and usher read, lists every CRD. That is a moment after `Established`. */
  const untilCrdsAreServed = () =>
    waitFor('the CRDs to be served', async () => {
      const { items } = await plane.client.request({ path: pathOf(kinds.CustomResourceDefinition) });
      const served = (await discoverKinds(plane.client)).kinds.map(({ resource, group }) => `${resource}.${group}`);
      return items.every(({ metadata }) => served.includes(metadata.name));
    });

  const commands = kubectlFor(plane.kubeconfig);
  /** Waits until the API server has taken in a new binding. `question` is the arguments of `kubectl auth can-i`. */
  const untilAllowed = (question) =>
    waitFor(`the right to ${question}`, () => commands.kubectl(`auth can-i ${question}`));

  return { ...plane, ...commands, install, untilCrdsAreServed, untilAllowed };
}
