// verify-image behind a real API server, under the RBAC that usher asks for, with a registry that wants a login.
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { eventOf, logOf } from '../support/audit-log.js';
import { auditProject, linesOf } from '../support/audit.js';
import { afterFile, folderWith, usher } from '../support/cli.js';
import { kubectlFor, startCluster } from '../support/cluster.js';
import { podWith } from '../support/requests.js';
import { newSigner, startRegistry } from '../support/scripted-registry.js';

const signer = newSigner();
const files = { 'cosign.pub': signer.pem };
const PASSWORD = 'hunter2';
const LOGIN = btoa(`robot:${PASSWORD}`);

let cluster, registry, server, config;
/** Runs once, right after the registry has said which digest a tag has. */
let afterResolving;

const signed = (path) => {
  const image = registry.push(path);
  registry.sign(image, signer);
  return image;
};
const apply = (name, image, spec) => cluster.attempt('apply -f -', podWith(image, { name }, spec));
const specOf = async (name) => (await cluster.get(`pod ${name} -n shop`)).spec;

beforeAll(async () => {
  [cluster, registry] = await Promise.all([
    startCluster({ apiServerFlags: { 'feature-gates': 'ImageVolume=true' } }),
    startRegistry(),
  ]);
  afterFile(() => registry.close());
  registry.intercept = ({ method, headers }, response) => {
    if (headers.authorization !== `Basic ${LOGIN}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
    if (method === 'HEAD' && afterResolving) setImmediate(afterResolving);
    if (method === 'HEAD') afterResolving = undefined;
  };
  for (const namespace of ['shop', 'logins']) await cluster.kubectl(`create namespace ${namespace}`);
  await cluster.kubectl('create serviceaccount default -n shop');
  await cluster.kubectl(
    `create secret docker-registry pull -n logins --docker-server=${registry.host} --docker-username=robot --docker-password=${PASSWORD}`,
  );
  await apply('old-unsigned', registry.push('shop/old-unsigned').tagged);
  await apply('old-signed', signed('shop/old-signed').tagged);

  const rules = [{ images: [`${registry.host}/shop/*`], keys: ['cosign.pub'] }];
  const options = { plainHttp: [registry.host], pullSecrets: ['logins/pull'], rules };
  config = { handlers: { 'verify-image': { options, workloads: 'deny' } } };
  server = await cluster.install({ config, files });
});

test('an audit finds the Pods that are older than the rule', async () => {
  const results = await auditProject(config, files).json([`--kubeconfig=${cluster.kubeconfig}`, '-A']);
  expect(linesOf(results)).toEqual([
    'changed verify-image Pod shop/old-signed',
    'changed verify-image Pod shop/old-unsigned',
    'denied verify-image Pod shop/old-unsigned',
  ]);
});

test('a Pod is stored with its digests, and keeps them when it is applied again after the tag has moved', async () => {
  const { tagged, pinned } = signed('shop/web');
  const specWith = (image) => ({
    initContainers: [{ name: 'init', image }],
    volumes: [{ name: 'data', image: { reference: image } }],
  });
  expect(await apply('web', tagged, specWith(tagged))).toMatchObject({ code: 0, stderr: '' });
  const stored = await specOf('web');
  const images = [stored.containers[0].image, stored.initContainers[0].image, stored.volumes[0].image.reference];
  expect(images).toEqual([pinned, pinned, pinned]);

  registry.push('shop/web');
  expect(await apply('web', tagged, specWith(tagged))).toMatchObject({ code: 0, stderr: '' });
  expect(await specOf('web')).toEqual(stored);
});

test('a tag that moves between mutation and validation is never admitted unverified', async () => {
  const good = signed('shop/moving');
  let bad;
  afterResolving = () => (bad = registry.push('shop/moving'));
  expect((await apply('to-unsigned', good.tagged)).code).toBe(0);
  expect((await specOf('to-unsigned')).containers[0].image).toBe(good.pinned);

  afterResolving = () => signed('shop/moving');
  expect((await apply('to-signed', good.tagged)).stderr).toContain(`${bad.pinned} is not signed`);
  expect(afterResolving).toBeUndefined();
});

test('an old Pod can be labelled, but gains only signed images', async () => {
  const [good, bad] = [signed('shop/tool'), registry.push('shop/bad')];
  const onPod = (command) => cluster.attempt(`${command} -n shop`);
  const debug = (image) => onPod(`debug old-unsigned --image=${image} --container=shell --profile=general`);
  expect((await onPod('label pod old-unsigned a=b')).code).toBe(0);
  expect((await debug(bad.tagged)).stderr).toContain(`spec.ephemeralContainers[0].image: ${bad.pinned} is not signed`);
  expect((await debug(good.tagged)).code).toBe(0);
  expect((await onPod(`set image pod/old-unsigned c0=${bad.tagged}`)).stderr).toContain('is not signed');
  expect((await onPod(`set image pod/old-unsigned c0=${good.tagged}`)).code).toBe(0);
  const { containers, ephemeralContainers } = await specOf('old-unsigned');
  expect([containers[0].image, ephemeralContainers[0].image]).toEqual([good.pinned, good.pinned]);
});

test('a Deployment is refused for its image, and otherwise stored with its tag', async () => {
  const deploy = ({ tagged }) => cluster.attempt(`create deployment web -n shop --image=${tagged}`);
  expect((await deploy(registry.push('shop/bad'))).stderr).toContain('is not signed');
  const good = signed('shop/good');
  expect(await deploy(good)).toMatchObject({ code: 0, stderr: '' });
  expect((await cluster.get('deployment web -n shop')).spec.template.spec.containers[0].image).toBe(good.tagged);
});

test('replay asks the registry only with --online', async () => {
  const images = [signed('shop/logged').tagged, registry.push('shop/bad').tagged];
  const log = logOf(...images.map((image) => eventOf('create', podWith(image))));
  const cwd = folderWith({ ...files, 'usher.yaml': { version: 1, ...config }, 'audit.log': log });
  const summary = async (...flags) =>
    JSON.parse((await usher(['replay', join(cwd, 'audit.log'), '--output=json', ...flags], { cwd })).stdout).summary;
  const before = registry.requests.length;
  expect(await summary()).toMatchObject({ denied: 0, unknown: 2 });
  expect(registry.requests).toHaveLength(before);
  expect(await summary('--online', `--kubeconfig=${cluster.kubeconfig}`)).toMatchObject({
    judged: 2,
    denied: 1,
    unknown: 0,
  });
});

test('usher reads only the Secret that is named, follows its changes, and logs no login', async () => {
  const asUsher = kubectlFor(server.kubeconfig);
  expect((await asUsher.attempt('get secrets -n logins')).stderr).toContain('forbidden');

  await cluster.kubectl('delete secret pull -n logins');
  let count = 0;
  const applyAnother = async () => (await apply(`another-${++count}`, signed(`shop/another-${count}`).tagged)).stderr;
  await expect.poll(applyAnother).toContain('the Secret logins/pull was not found');
  expect(server.lines.join()).not.toMatch(new RegExp(`${PASSWORD}|${LOGIN}`));
});
