import { LookupError } from '../../src/contract/cluster.js';
import { silentLog } from '../../src/contract/context.js';
import { Deadline } from '../../src/admission/deadline.js';
import { describeReport } from '../../src/admission/report.js';
import { decide } from '../../src/admission/decision.js';
import { copyJson } from '../../src/base/json-copy.js';
import { offlineCluster } from '../../src/admission/offline.js';
import { withOverrides } from '../../src/admission/registry.js';
import { answerReview } from '../../src/admission/answer.js';
import { checkConfig } from '../../src/config/config.js';
import { configure } from '../../src/config/configure.js';
import { createFetchSource } from '../../src/outbound/client.js';
import { Reviewer } from '../../src/server/reviewer.js';
import { builtIns } from '../../webhooks/index.js';
import { reviewOf } from './requests.js';

/**
 * The engine for the content of a `usher.yaml`, in this process.
 *
 * `custom` handlers are listed by name, and run by default. Lookups find `objects`, or fail with `lookupError`.
 * With `isOnline`, they claim to come from a cluster.
 */
export async function engineFor(config, { custom = [], objects = [], lookupError, env, isOnline, overrides } = {}) {
  const catalog = { ...builtIns, ...Object.fromEntries(custom.map((handler) => [handler.name, () => handler])) };
  const handlers = { ...Object.fromEntries(custom.map(({ name }) => [name, {}])), ...config.handlers };
  const source = checkConfig({ version: 1, ...config, handlers }, process.cwd(), () => 'usher.yaml');
  const configured = await configure(source, { catalog, env });
  const registry = overrides ? withOverrides(configured, overrides) : configured;

  const lookedUp = [];
  const list = async (resource, { namespace } = {}) => {
    lookedUp.push(resource.resource);
    if (lookupError) throw new LookupError(lookupError);
    return objects.filter(
      ({ kind, metadata }) => kind === resource.kind && (!namespace || metadata.namespace === namespace),
    );
  };
  const get = async (resource, name, namespace) =>
    (await list(resource, { namespace })).find(({ metadata }) => metadata.name === name);
  const reviewer = new Reviewer(registry, {
    lookups: () => ({ ...offlineCluster({ get, list }), offline: !isOnline }),
    fetch: createFetchSource(registry.outbound, registry.handlers),
    log: silentLog,
  });

  /** Both routes in turn, on the bare paths. No defaults are applied, so a test sees only what handlers did. */
  async function admit(request, call) {
    const mutated = await reviewer.mutate(request, call);
    if (!mutated.allowed) return mutated;
    const validated = await reviewer.validate({ ...request, object: copyJson(mutated.object ?? null) }, call);
    const decision = decide([...mutated.runs, ...validated.runs], request.object ?? undefined);
    return decision.allowed ? { ...decision, object: validated.object, patch: mutated.patch } : decision;
  }
  const routes = { mutate: reviewer.mutate.bind(reviewer), validate: reviewer.validate.bind(reviewer), admit };

  /** The decision, with the `response` that the API server would get and its `denials` and `warnings` as lines. */
  const door =
    (method) =>
    async (request, { milliseconds = 30_000, ...call } = {}) => {
      const deadline = new Deadline(milliseconds);
      const decision = await routes[method](request, { deadline, ...call }).finally(() => deadline.end());
      const { response } = JSON.parse(answerReview(reviewOf(request), decision));
      const lines = (wanted) => decision.reports.filter(({ effect }) => effect === wanted).map(describeReport);
      return { ...decision, response, code: response.status?.code, denials: lines('deny'), warnings: lines('warn') };
    };
  return { registry, lookedUp, mutate: door('mutate'), validate: door('validate'), admit: door('admit') };
}
