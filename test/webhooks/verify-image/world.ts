// A registry, a key and an engine with `verify-image`, new for each test.
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { kinds } from '../../../src/index.js';
import { folderWith } from '../../support/cli.js';
import { engineFor } from '../../support/engine.js';
import { podWith, requestFor } from '../../support/requests.js';
import { newSigner, startRegistry } from '../../support/scripted-registry.js';

export const [trusted, stranger] = [newSigner(), newSigner()];
export const keyFileOf = ({ pem }) => join(folderWith({ 'key.pub': pem }), 'key.pub');

export async function registryForTest(address) {
  const registry = await startRegistry(address);
  onTestFinished(() => registry.close());
  return registry;
}

/** `options`, `entry` and `config` add to the handler's options, its entry and the file. Each may be a function of the host. */
export async function worldWith({ options, entry, config, ...surroundings } = {}) {
  const registry = await registryForTest();
  const { host } = registry;
  const given = (value) => (typeof value === 'function' ? value(host) : value);
  const rules = [{ images: [`${host}/shop/*`], keys: [keyFileOf(trusted)] }];
  const handler = { ...given(entry), options: { plainHttp: [host], rules, ...given(options) } };
  const more = given(config);
  const objects = given(surroundings.objects);
  const engine = await engineFor(
    { ...more, handlers: { 'verify-image': handler, ...more?.handlers } },
    { ...surroundings, objects },
  );
  const signed = (path = 'shop/app', tag) => {
    const image = registry.push(path, tag);
    registry.sign(image, trusted);
    return image;
  };
  /** The line of a finding about the image of a container. */
  const line = (message, index = 0) =>
    `verify-image: spec.containers[${index}].image: ${message}; see rules[0] (${host}/shop/*)`;
  return { registry, host, engine, signed, line };
}

export const creating = (images, metadata, spec) => requestFor(kinds.Pod, { object: podWith(images, metadata, spec) });

export const imagesIn = ({ object }) => object.spec.containers.map(({ image }) => image);

/** Moves the clock by which the handler's caches expire, until the test ends. */
export function skipSeconds(seconds) {
  const now = performance.now.getMockImplementation?.() ?? performance.now.bind(performance);
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now() + seconds * 1000);
  onTestFinished(() => spy.mockRestore());
}

/** Has a registry keep its answers to some requests back. Gives the function that lets them go. */
export function holdBack(registry, isHeld = () => true) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  registry.intercept = (request) => isHeld(request) && released;
  return release;
}
