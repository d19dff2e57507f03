// A real API server with webhooks that record what they are sent. It is plain JavaScript, so that the script that
// generates the schema can use it too.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { parseJson, stringifyJson } from '../../dist/src/base/json-text.js';
import { pathOf } from '../../dist/src/cluster/client.js';
import { kinds } from '../../dist/src/kube/kinds.js';
import { createStandaloneCredentials } from '../../dist/src/registration/certificates.js';
import { waitFor } from '../../dist/src/sandbox/wait.js';
import { startTestPlane } from './control-plane.js';

/** The admission plugins that change or refuse an object before a webhook sees it. Clusters differ in them. */
const PLUGINS = [
  'DefaultIngressClass',
  'DefaultStorageClass',
  'DefaultTolerationSeconds',
  'LimitRanger',
  'Priority',
  'RuntimeClass',
  'ServiceAccount',
  'StorageObjectInUseProtection',
  'TaintNodesByCondition',
];

/** Starts the control plane and the webhooks. */
export async function startRecorder() {
  const plane = await startTestPlane({ apiServerFlags: { 'disable-admission-plugins': PLUGINS.join() } });
  const { ca, cert, key } = await createStandaloneCredentials(['127.0.0.1'], 1);
  /** What is known of each request under way, by the field manager that it was sent with. */
  const records = new Map();
  let sent = 0;

  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const { request, ...envelope } = parseJson(await text(incoming));
    const record = records.get(request.options?.fieldManager);
    if (record) record[incoming.url.startsWith('/mutating') ? 'mutating' : 'validating'] = request.object;
    outgoing.setHeader('content-type', 'application/json');
    outgoing.end(stringifyJson({ ...envelope, response: { uid: request.uid, allowed: true } }));
  });
  // A test can hold the thread for seconds. An idle connection must not then be closed just as it is used again.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');

  /**
   * Creates an object as a dry run. Gives what the `mutating` and the `validating` webhook were sent, and the API
   * server's `answer` or `refusal`. An invalid object still reaches the mutating webhook.
   */
  async function send(kind, body) {
    const fieldManager = `recorder-${sent++}`;
    const record = {};
    records.set(fieldManager, record);
    const collection = pathOf(kind, kind.scope === 'Namespaced' ? 'default' : undefined);
    try {
      const path = `${collection}?dryRun=All&fieldManager=${fieldManager}`;
      record.answer = await plane.client.request({ method: 'POST', path, body });
    } catch (error) {
      record.refusal = error.message;
    }
    records.delete(fieldManager);
    return record;
  }

  async function stop() {
    await plane.stop();
    server.close();
  }

  for (const [phase, kind] of [
    ['mutating', kinds.MutatingWebhookConfiguration],
    ['validating', kinds.ValidatingWebhookConfiguration],
  ]) {
    const webhook = {
      name: 'recorder.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      timeoutSeconds: 30,
      clientConfig: { url: `https://127.0.0.1:${server.address().port}/${phase}`, caBundle: btoa(ca) },
      rules: [{ apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['CREATE'] }],
    };
    const body = { metadata: { name: 'recorder' }, webhooks: [webhook] };
    await plane.client.request({ method: 'POST', path: pathOf(kind), body });
  }
  await waitFor('the webhooks to be called', async () => {
    const { mutating, validating } = await send(kinds.ConfigMap, { metadata: { name: 'probe' } });
    return Boolean(mutating && validating);
  });

  return { client: plane.client, send, stop };
}
