// A registry on loopback that lives in the test's own process, and can be made to misbehave. The benchmark uses it too.
import { createHash, generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';

const INDEX = 'application/vnd.oci.image.index.v1+json';
const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
const BUNDLE = 'application/vnd.dev.sigstore.bundle.v0.3+json';
const IN_TOTO = 'application/vnd.in-toto+json';

export const digestOf = (text) => `sha256:${createHash('sha256').update(text).digest('hex')}`;

/** A key pair as cosign makes one. `pem` is the text of its `cosign.pub`. */
export function newSigner() {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return {
    pem: publicKey.export({ type: 'spki', format: 'pem' }),
    privatePem: privateKey.export({ type: 'pkcs8', format: 'pem' }),
    sign: (text) => sign('sha256', Buffer.from(text), privateKey).toString('base64'),
  };
}

export async function startRegistry(address = '127.0.0.1') {
  const registry = new ScriptedRegistry();
  await registry.listen(address);
  return registry;
}

class ScriptedRegistry {
  /** What has arrived: `method`, `url` and `headers`. */
  requests = [];
  /** `(request, response)`, which may wait. If it sends an answer, the registry sends none. */
  intercept;
  /** How many referrers a page lists. At 0 there is no Referrers API. */
  referrersPerPage = 0;

  /** By the path below `/v2/`. */
  #contents = new Map();
  #server = createServer((request, response) => this.#answer(request, response));

  async listen(address) {
    await once(this.#server.listen(0, address), 'listening');
    this.host = `${address}:${this.#server.address().port}`;
  }

  close() {
    this.#server.close().closeAllConnections();
  }

  /** Points a tag at a new image. */
  push(path, tag = 'v1') {
    const manifest = { schemaVersion: 2, mediaType: MANIFEST, layers: [], annotations: { id: randomUUID() } };
    const { digest } = this.#store(path, 'manifests', manifest, tag);
    const tagged = `${this.host}/${path}:${tag}`;
    return { path, digest, tagged, pinned: `${tagged}@${digest}` };
  }

  /** Signs in cosign's legacy format. */
  sign({ path, digest }, signer) {
    const claim = JSON.stringify({
      critical: {
        identity: { 'docker-reference': `${this.host}/${path}` },
        image: { 'docker-manifest-digest': digest },
        type: 'cosign container image signature',
      },
    });
    const layer = {
      mediaType: 'application/vnd.dev.cosign.simplesigning.v1+json',
      ...this.#store(path, 'blobs', claim),
      annotations: { 'dev.cosignproject.cosign/signature': signer.sign(claim) },
    };
    const tag = `${digest.replace(':', '-')}.sig`;
    const layers = [...(this.#read(path, tag)?.layers ?? []), layer];
    this.#store(path, 'manifests', { schemaVersion: 2, mediaType: MANIFEST, layers }, tag);
  }

  /** Attaches a bundle: a signature, or with a `predicateType` an attestation. */
  bundle({ path, digest }, signer, predicateType = 'https://sigstore.dev/cosign/sign/v1', predicate) {
    const subject = [{ digest: { sha256: digest.split(':')[1] } }];
    const statement = JSON.stringify({ _type: 'https://in-toto.io/Statement/v1', subject, predicateType, predicate });
    const sig = signer.sign(`DSSEv1 ${IN_TOTO.length} ${IN_TOTO} ${statement.length} ${statement}`);
    const dsseEnvelope = { payloadType: IN_TOTO, payload: btoa(statement), signatures: [{ sig }] };
    const layer = { mediaType: BUNDLE, ...this.#store(path, 'blobs', { mediaType: BUNDLE, dsseEnvelope }) };
    const entry = this.#store(path, 'manifests', { schemaVersion: 2, mediaType: MANIFEST, layers: [layer] });
    const tag = digest.replace(':', '-');
    const manifests = [...(this.#read(path, tag)?.manifests ?? []), { ...entry, artifactType: BUNDLE }];
    this.#store(path, 'manifests', { schemaVersion: 2, mediaType: INDEX, manifests }, tag);
  }

  /** What a GET of this URL path gives. */
  contentAt(url) {
    return this.#contents.get(url.slice('/v2/'.length));
  }

  #store(path, section, value, tag) {
    const text = typeof value === 'string' ? value : JSON.stringify(value);
    const digest = digestOf(text);
    for (const reference of tag ? [digest, tag] : [digest]) this.#contents.set(`${path}/${section}/${reference}`, text);
    return { digest, size: text.length };
  }

  #read(path, tag) {
    return JSON.parse(this.#contents.get(`${path}/manifests/${tag}`) ?? 'null');
  }

  async #answer({ method, url, headers }, response) {
    const request = { method, url, headers };
    this.requests.push(request);
    await this.intercept?.(request, response);
    if (response.headersSent) return;

    const [, path, digest, from = 0] = /^\/v2\/(.+)\/referrers\/([^?]+)(?:\?from=(\d+))?$/.exec(url) ?? [];
    if (path && this.referrersPerPage > 0) return this.#listReferrers(path, digest, Number(from), response);
    // With the Referrers API, no client writes the fallback tag.
    const isHidden = this.referrersPerPage > 0 && /sha256-\w+$/.test(url);
    const content = isHidden ? undefined : this.contentAt(url);
    if (content === undefined) response.writeHead(404).end();
    else response.writeHead(200, { 'docker-content-digest': digestOf(content) }).end(content);
  }

  #listReferrers(path, digest, from, response) {
    const all = this.#read(path, digest.replace(':', '-'))?.manifests ?? [];
    const to = from + this.referrersPerPage;
    if (to < all.length) response.setHeader('link', `</v2/${path}/referrers/${digest}?from=${to}>; rel="next"`);
    response.writeHead(200, { 'content-type': INDEX });
    response.end(JSON.stringify({ schemaVersion: 2, mediaType: INDEX, manifests: all.slice(from, to) }));
  }
}
