import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { expect } from 'vitest';
import { httpsClient, launch, project, ROOT, serve } from '../support/cli.js';
import { selfSigned } from '../support/self-signed.js';
import { expectMetric, fixtureText, fixtureYaml, pinsOf, shared } from './pin.js';

const pin = pinsOf('server');
const REVIEW = JSON.parse(fixtureText('examples/untrusted-pod.review.json'));
const inNamespace = (namespace) => ({ ...REVIEW.request, namespace });

const CONFIG = `${fixtureText('examples/usher.yaml')}
  ./broken.js: {}
exceptions:
  - { handler: image-prefix, namespaces: [legacy], reason: moves in spring, expires: 2999-01-01 }
`;
const BROKEN = `
import { defineHandler, kinds } from 'kube-usher';
export default defineHandler({
  name: 'broken',
  match: kinds.Pod,
  validate({ namespace }) {
    if (namespace === 'broken') throw new Error('broken');
  },
});`;

const server = shared(() =>
  serve({
    config: CONFIG,
    files: { 'broken.js': BROKEN },
    args: ['--max-body-bytes=100000', '--namespace=admission', '--drain-seconds=0'],
    env: { USHER_LOG_LEVEL: 'debug' },
  }),
);

for (const apiVersion of ['admission.k8s.io/v1', 'admission.k8s.io/v1beta1']) {
  pin(`/validate denies the example in ${apiVersion}`, async () => {
    const { http, token } = await server();
    const { status, text } = await http(`/validate/${token}`, { body: { ...REVIEW, apiVersion } });
    expect(status).toBe(200);
    const response = { uid: 'example', allowed: false, status: { code: 403 } };
    expect(JSON.parse(text)).toMatchObject({ apiVersion, kind: 'AdmissionReview', response });
  });
}

pin('/mutate patches the example', async () => {
  const response = await (await server()).review('mutate', REVIEW.request);
  expect(response).toMatchObject({ allowed: true, patchType: 'JSONPatch' });
  expect(atob(response.patch)).toContain('ephemeral-storage');
});

for (const path of ['/healthz', '/readyz']) {
  pin(`${path} answers on both ports`, async () => {
    const { http, metricsPort } = await server();
    expect((await http(path)).status).toBe(200);
    expect((await fetch(`http://127.0.0.1:${metricsPort}${path}`)).status).toBe(200);
  });
}

const REFUSALS = {
  400: { body: '{' },
  401: { body: REVIEW, token: 'wrong' },
  413: { body: { ...REVIEW, padding: 'x'.repeat(100_000) } },
  415: { body: REVIEW, headers: { 'content-type': 'text/plain' } },
};
for (const [status, { token, ...request }] of Object.entries(REFUSALS)) {
  pin(`status ${status}`, async () => {
    const running = await server();
    expect((await running.http(`/validate/${token ?? running.token}`, request)).status).toBe(Number(status));
  });
}

pin('rules skip kube-system and the namespace of --namespace', async () => {
  const { review } = await server();
  for (const name of ['kube-system', 'admission']) {
    expect(await review('validate', inNamespace(name))).toMatchObject({ allowed: true });
  }
});

pin('an exception leaves its audit annotation', async () => {
  const response = await (await server()).review('validate', inNamespace('legacy'));
  expect(response).toMatchObject({ allowed: true, auditAnnotations: { 'image-prefix.excused': expect.any(String) } });
});

pin('a handler that throws refuses with code 500', async () => {
  const object = { ...REVIEW.request.object, spec: { containers: [{ name: 'db', image: 'ghcr.io/cybozu/db' }] } };
  const response = await (await server()).review('validate', { ...inNamespace('broken'), object });
  expect(response).toMatchObject({ allowed: false, status: { code: 500 } });
});

pin('USHER_LOG_LEVEL=debug logs an allowed review', async () => {
  const { review, lines } = await server();
  await review('validate', inNamespace('kube-system'));
  await expect.poll(() => lines.some((line) => /"debug".*kube-system/.test(line))).toBe(true);
});

pin('--log-level=debug logs an allowed review', async () => {
  const { review, lines } = await serve({ config: fixtureText('examples/usher.yaml'), args: ['--log-level=debug'] });
  await review('validate', inNamespace('kube-system'));
  await expect.poll(() => lines.some((line) => /"debug".*kube-system/.test(line))).toBe(true);
});

pin('--client-ca-file and --client-name admit only that client', async () => {
  const [named, other, untrusted] = await Promise.all(['apiserver', 'node', 'apiserver'].map(selfSigned));
  const { http, token, ca } = await serve({
    config: fixtureText('examples/usher.yaml'),
    files: { 'clients.crt': named.cert + other.cert },
    args: ['--client-ca-file=clients.crt', '--client-name=apiserver'],
  });
  const post = (pair) => http(`/validate/${token}`, { body: REVIEW, agent: new Agent({ ca, ...pair }) });
  expect((await post(named)).status).toBe(200);
  for (const pair of [other, untrusted, {}]) expect((await post(pair)).status).toBe(401);
});

pin('a bad RECONCILIATION_INTERVAL_MS is logged and ignored', async () => {
  const config = fixtureText('examples/managed-resource/usher.yaml');
  const { stderr, lines } = await serve({ config, env: { RECONCILIATION_INTERVAL_MS: 'nonsense' } });
  await expect.poll(() => lines.join('\n') + stderr()).toContain('RECONCILIATION_INTERVAL_MS');
});

// A server shows that it reads one of these variables by naming it when its value is bad.
const EXAMPLE_OF_VARIABLE = {
  HTTP_TIMEOUT: 'managed-resource',
  HTTP_INSECURE: 'managed-resource',
  MERGE_SOURCE_MAX_CONCURRENT_RECONCILES: 'aws-auth',
};
for (const [variable, example] of Object.entries(EXAMPLE_OF_VARIABLE)) {
  pin(`a bad ${variable} stops the start`, async () => {
    const config = fixtureText(`examples/${example}/usher.yaml`);
    await expect(serve({ config, env: { [variable]: 'nonsense' } })).rejects.toThrow(variable);
  });
}

const metrics = shared(async () => {
  const running = await server();
  for (const name of ['shop', 'legacy', 'broken']) await running.review('validate', inNamespace(name));
  return running.metrics();
});
for (const [name, labels] of Object.entries(fixtureYaml('names.yaml').metrics.server)) {
  pin(`metric ${name}`, async () => expectMetric(await metrics(), name, labels));
}

for (const name of fixtureYaml('names.yaml').alerts) {
  pin(`alert ${name}`, () => {
    const { groups } = load(readFileSync(join(ROOT, 'monitoring/alerts.yaml'), 'utf8'));
    expect(groups.flatMap(({ rules }) => rules.map(({ alert }) => alert))).toContain(name);
  });
}

const FILES = { 'other-token': 'from-file', bearer: 'caller' };
const CERTS = '--cert-dir=certs';

/** For each way to start the server: the path token and the headers that it then wants. */
const STARTS = {
  USHER_TOKEN: { args: [CERTS], env: { USHER_TOKEN: 'from-variable' }, token: 'from-variable' },
  USHER_TOKEN_FILE: { args: [CERTS], env: { USHER_TOKEN_FILE: 'other-token' }, token: 'from-file' },
  '--token-file and --bearer-token-file': {
    args: [CERTS, '--token-file=other-token', '--bearer-token-file=bearer'],
    token: 'from-file',
    headers: { authorization: 'Bearer caller' },
  },
  'SSL_CERT_PATH, SSL_KEY_PATH and PEPR_API_TOKEN': {
    env: { SSL_CERT_PATH: 'certs/tls.crt', SSL_KEY_PATH: 'certs/tls.key', PEPR_API_TOKEN: 'from-pepr' },
    token: 'from-pepr',
  },
};
for (const [name, { args = [], env, token, headers }] of Object.entries(STARTS)) {
  pin(name, async () => {
    const cwd = await project(fixtureText('examples/usher.yaml'), FILES);
    const flags = ['--host=127.0.0.1', '--port=0', '--metrics-port=0', ...args];
    const running = await launch(['serve', ...flags], /"msg":"listening"/, { cwd, env });
    const http = httpsClient(JSON.parse(running.readyLine).port, readFileSync(join(cwd, 'certs/ca.crt')));
    expect((await http(`/validate/${token}`, { body: REVIEW, headers })).status).toBe(200);
    if (headers) expect((await http(`/validate/${token}`, { body: REVIEW })).status).toBe(401);
    await running.stop('SIGKILL');
  });
}
