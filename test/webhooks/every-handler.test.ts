// Runs against each built-in handler, set up with each of the `examples` in its options schema.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { readYaml } from '../../src/base/yaml.js';
import { kinds } from '../../src/index.js';
import { builtIns } from '../../webhooks/index.js';
import { requestFor } from '../support/requests.js';
import { engineWith, objectOf } from '../support/verdicts.js';

const SAMPLES_FILE = join(import.meta.dirname, '../fixtures/handler-samples.yaml');
const SAMPLES = readYaml(readFileSync(SAMPLES_FILE, 'utf8'), SAMPLES_FILE).map(({ value }) => value);
const WORLD = { objects: [objectOf(kinds.Namespace, { name: 'shop' }), objectOf(kinds.Pod)] };

const handlers = await Promise.all(Object.entries(builtIns).map(async ([name, load]) => [name, await load()]));
const cases = handlers.flatMap(([name, handler]) =>
  (handler.options?.examples ?? [{}]).map((options, index) => ({ name, handler, options, example: index + 1 })),
);

/** Copies of `value`, each with one field, at any depth, left out or null. */
function* withGaps(value) {
  if (typeof value !== 'object' || value === null) return;
  for (const [key, field] of Object.entries(value)) {
    const replace = (inner) => Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: inner });
    if (!Array.isArray(value)) {
      yield Object.fromEntries(Object.entries(value).filter(([other]) => other !== key));
      yield replace(null);
    }
    for (const inner of withGaps(field)) yield replace(inner);
  }
}

function objectsOf(kind) {
  const { apiVersion } = objectOf(kind);
  const samples = SAMPLES.filter((sample) => sample.kind === kind.kind);
  return [objectOf(kind, {}, { spec: {} }), ...samples].flatMap((sample) => {
    const whole = { ...sample, apiVersion };
    const generated = { ...whole, metadata: { ...whole.metadata, name: undefined, generateName: 'web-' } };
    return [whole, JSON.parse(JSON.stringify(generated)), ...withGaps(whole)];
  });
}

/** A kind that a match covers, wildcards included. */
function kindFor(match) {
  const stated = Object.fromEntries(Object.entries(match).filter(([, value]) => value && value !== '*'));
  const known = Object.values(kinds).find(({ resource }) => resource === (stated.resource ?? 'pods'));
  return { group: '', version: 'v1', kind: 'Widget', ...known, ...stated };
}

/** For each thing that a rule matches, requests with each of its objects, and with none. */
function* requestsFor({ groups }, name, phase) {
  const bindings = groups.filter((group) => group.phase === phase).flatMap((group) => group.bindings);
  for (const { matches, operations } of bindings.filter(({ handler }) => handler === name)) {
    for (const kind of matches.map(kindFor)) {
      const objects = objectsOf(kind);
      const whole = objects.findLast((object, index) => objects[index + 1]?.metadata?.generateName);
      for (const operation of operations) {
        const request = (object, oldObject) => requestFor(kind, { operation, object, oldObject });
        for (const object of [null, {}, ...objects]) {
          if (operation === 'UPDATE') yield* [request(object, whole), request(whole, object), request(object, object)];
          else yield operation === 'DELETE' ? request(null, object) : request(object, null);
        }
      }
    }
  }
}

describe.each(cases)('$name, example $example,', ({ name, handler, options }) => {
  let engine;
  beforeAll(async () => {
    engine = await engineWith(name, { options }, WORLD);
  });

  test('is listed under its name, and describes itself and its options', () => {
    expect(handler).toMatchObject({ name, description: expect.stringMatching(/^[A-Z].+[^.]$/) });
    const undescribed = Object.entries(handler.options?.properties ?? {}).filter(([, option]) => !option.description);
    expect(undescribed).toEqual([]);
  });

  test('never crashes on a null object, an absent name, generateName or a missing field', async () => {
    let runs = 0;
    for (const phase of ['mutate', 'validate']) {
      for (const request of requestsFor(engine.registry, name, phase)) {
        const decision = await engine[phase](request);
        runs += decision.runs.length;
        // A lookup that finds nothing is a failure too, but only what was thrown by accident has a stack.
        const crashes = decision.reports.filter(({ stack }) => stack !== undefined);
        if (crashes.length > 0) expect.fail(`${crashes[0].message}\n${crashes[0].stack}\n${JSON.stringify(request)}`);
      }
    }
    expect(runs > 0).toBe(engine.registry.groups.length > 0);
  });

  test('changes nothing in a second pass', async () => {
    let patched = 0;
    for (const request of requestsFor(engine.registry, name, 'mutate')) {
      const { patch, object } = await engine.mutate(request);
      if (patch.length === 0) continue;
      patched++;
      expect(await engine.mutate({ ...request, object })).toMatchObject({ allowed: true, patch: [] });
    }
    // The mutator for `rollout undo` acts only in a cluster, where test/e2e/neco.test.ts tries it.
    const isForUndo = ({ settings }) => settings.matchConditions.some((one) => one.name === 'template-changes');
    const mutates = engine.registry.groups.some((group) => group.phase === 'mutate' && !isForUndo(group));
    // verify-image changes only what a registry has told it, and its own tests have one.
    expect(patched > 0, `add an object that it changes to ${SAMPLES_FILE}`).toBe(mutates && name !== 'verify-image');
  });
});
