// What verify-image costs a registry when many Pods arrive at once, and a review once the digest is known. Also
// how long other reviews wait while tenants flood it with attachments.
import assert from 'node:assert/strict';
import { newSigner, startRegistry } from '../../test/support/scripted-registry.js';
import { beside, inContainer, memoryRow, waitRow } from '../support/bystander.js';
import { podReview, POLICIES, withLab } from '../support/lab.js';
import { CLOSE_RACE, interleave } from '../support/rounds.js';

export const needs = ['h2load'];

const BURST = 200;
const ROUTES = ['mutate', 'validate'];
const TENANTS = 32;
const SBOM = 'https://example.com/sbom';
const MEMORY_MIB = 1024;

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export default async function () {
  const registry = await startRegistry();
  try {
    const rows = await withLab((lab) => measure(lab, registry));
    // Each flood has a lab of its own, so that the jobs which it leaves behind end with it.
    for (const label of Object.keys(FLOODS)) rows.push(...(await withLab((lab) => flood(lab, registry, label))));
    return rows;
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
    const { patch = '', status: refusal } = await answer('mutate', image.tagged);
    assert.ok(atob(patch).includes(image.pinned), refusal?.message ?? 'the image was not pinned');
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

/** Each fills a repository, and gives the name of an image that takes as long to read as the limits allow. */
const FLOODS = {
  'large attestations'(registry, signer) {
    const image = registry.push('flood/large');
    // The signer is trusted, so each is parsed too. None meets the rule's condition.
    for (const last of [1, 2])
      registry.bundle(image, signer, SBOM, [
        ...times(145_000, (n) => ({ [`package-${n}`]: 'Apache-2.0 OR MIT' })),
        last,
      ]);
    return image;
  },
  'dense pages of referrers'(registry) {
    const page = JSON.stringify({ manifests: [], padding: Object.fromEntries(times(45_000, (n) => [`k${n}`, 0])) });
    registry.intercept = ({ url }, response) =>
      url.includes('/referrers/') && response.writeHead(200, { link: `<${url}?>; rel=next` }).end(page);
    return registry.push('flood/dense');
  },
};

async function flood(lab, registry, label) {
  const signer = newSigner();
  const conditions = [{ expression: 'size(statement.predicate) == 0' }];
  const attestations = [{ predicateType: SBOM, keys: [lab.write('flood.pub', signer.pem)], conditions }];
  const options = { plainHttp: [registry.host], rules: [{ images: [`${registry.host}/flood/*`], attestations }] };
  const usher = await lab.usher({ 'verify-image': { options, failurePolicy: 'Ignore' } }, [], inContainer(MEMORY_MIB));
  const { path, digest } = FLOODS[label](registry, signer);
  // Each tenant has a copy of the image in a repository of its own, so that they share no work.
  const intercept = registry.intercept;
  registry.intercept = (request, response) => {
    const content = registry.contentAt(request.url.replace(/\/copy-\d+/, ''));
    return content === undefined ? intercept?.(request, response) : response.writeHead(200).end(content);
  };
  const isAdmitted = async (tenant) => {
    const review = reviewOf(`${registry.host}/${path}/copy-${tenant}@${digest}`, `tenant-${tenant}`);
    return JSON.parse((await usher.post('validate', review)).text).response.allowed;
  };
  const { result, slowest, wrong } = await beside(usher, () => Promise.all(times(TENANTS, isAdmitted)));
  return [
    waitRow(label, slowest),
    await memoryRow(label, usher, MEMORY_MIB),
    {
      measure: `${label}: wrong answers under failurePolicy: Ignore`,
      value: wrong + result.filter(Boolean).length,
      atMost: 0,
    },
  ];
}

/** The recorded review, with this image in every container. */
function reviewOf(image, namespace) {
  const review = podReview();
  if (namespace) review.request.namespace = review.request.object.metadata.namespace = namespace;
  return JSON.stringify(review, (key, value) => (key === 'image' && typeof value === 'string' ? image : value));
}
