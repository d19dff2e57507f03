// What verify-image costs a registry when many Pods arrive at once, and a review once the digest is known.
import assert from 'node:assert/strict';
import { newSigner, startRegistry } from '../../test/support/scripted-registry.js';
import { podReview, POLICIES, withLab } from '../support/lab.js';
import { CLOSE_RACE, interleave } from '../support/rounds.js';

export const needs = ['h2load'];

const BURST = 200;
const ROUTES = ['mutate', 'validate'];

export default async function () {
  const registry = await startRegistry();
  try {
    return await withLab((lab) => measure(lab, registry));
  } finally {
    registry.close();
  }
}

async function measure(lab, registry) {
  const signer = newSigner();
  const image = registry.push('shop/web');
  registry.sign(image, signer);
  const rules = [{ images: [`${registry.host}/shop/*`], keys: [lab.write('cosign.pub', signer.pem)] }];
  const others = { ...POLICIES, 'image-prefix': { options: { prefixes: [`${registry.host}/`] } } };
  const servers = {
    without: await lab.usher(others),
    with: await lab.usher({ ...others, 'verify-image': { options: { plainHttp: [registry.host], rules } } }),
  };
  const answer = async (route, name) => JSON.parse((await servers.with.post(route, reviewOf(name))).text).response;

  const admit = async () => {
    const { patch } = await answer('mutate', image.tagged);
    assert.ok(atob(patch).includes(image.pinned), 'the image was not pinned');
    const { allowed, status } = await answer('validate', image.pinned);
    assert.equal(allowed, true, status?.message);
  };
  await Promise.all(Array.from({ length: BURST }, admit));
  const verifications = registry.requests.filter(({ url }) => url.endsWith('.sig')).length;
  const ofBurst = registry.requests.length;
  assert.equal((await answer('validate', registry.push('shop/unsigned').pinned)).allowed, false);

  registry.requests.length = 0;
  const body = reviewOf(image.pinned);
  const contenders = Object.entries(servers).flatMap(([name, server]) =>
    ROUTES.map((route) => [`${route} ${name}`, (amount) => lab.load(server, route, body, amount)]),
  );
  const over = await interleave(Object.fromEntries(contenders), CLOSE_RACE);
  return [
    { measure: `verifications for ${BURST} Pods of one image at once`, value: verifications, atLeast: 1, atMost: 1 },
    { measure: 'requests to the registry for those', value: ofBurst },
    { measure: 'requests for Pods whose digest is cached', value: registry.requests.length, atMost: 0 },
    ...ROUTES.map((route) => ({
      measure: `CPU to ${route} those, with / without the handler`,
      value: over((round) => round[`${route} with`].cpu / round[`${route} without`].cpu),
      atMost: 1.3,
    })),
  ];
}

/** The recorded review, with this image in every container. */
function reviewOf(image) {
  return JSON.stringify(podReview(), (key, value) => (key === 'image' && typeof value === 'string' ? image : value));
}
