// Sigstore's own mocks of Fulcio and Rekor on loopback, adapted to what the real cosign sends and expects.
import { createHash, generateKeyPairSync } from 'node:crypto';
import { createRequire } from 'node:module';
import { text } from 'node:stream/consumers';
import { listen } from './signing.js';

const { fulcioHandler, initializeCA, initializeCTLog, initializeTLog } = loadMock();

const START = '2020-01-01T00:00:00Z';

const newKeys = () => generateKeyPairSync('ec', { namedCurve: 'P-256' });
const sha256 = (bytes, encoding) => createHash('sha256').update(bytes).digest(encoding);
const base64url = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

/** `write(name, content)` saves a file and gives its path. */
export async function startSigstore(write) {
  const [ctKeys, logKeys] = [newKeys(), newKeys()];
  const authority = await initializeCA(newKeys(), await initializeCTLog(ctKeys));
  const fulcio = fulcioHandler(authority).fn;

  /** A chain of PEM certificates. The mock reads the token from the body, and cosign sends it in a header. */
  async function certify(request, proposal) {
    const credentials = { oidcIdentityToken: request.headers.authorization.replace('Bearer ', '') };
    const { statusCode, response } = await fulcio(JSON.stringify({ ...proposal, credentials }));
    if (statusCode !== 201) throw new Error(response);
    return JSON.parse(response);
  }

  async function answer(request, response) {
    const body = JSON.parse(await text(request));
    response.setHeader('content-type', 'application/json');
    if (request.url === '/api/v2/signingCert') return response.end(JSON.stringify(await certify(request, body)));
    if (request.url === '/api/v1/signingCert') {
      const content = Buffer.from(body.publicKey.content, 'base64').toString();
      const certified = await certify(request, { publicKeyRequest: { publicKey: { content } } });
      return response.writeHead(201).end(certified.signedCertificateEmbeddedSct.chain.certificates.join(''));
    }
    const entries = await log.log(body.kind === 'dsse' ? asRekorStoresIt(body) : body);
    const [id] = Object.keys(entries);
    response.writeHead(201, { etag: id, location: `/api/v1/log/entries/${id}` }).end(JSON.stringify(entries));
  }

  const { url, host, stop } = await listen((request, response) => {
    answer(request, response).catch((error) => response.writeHead(400).end(JSON.stringify({ message: error.message })));
  });
  const log = await initializeTLog(url, logKeys);

  const prefix = host.replace(':', '-');
  const certChain = { certificates: [{ rawBytes: authority.rootCertificate.toString('base64') }] };
  const trustedRoot = write(`${prefix}-root.json`, {
    mediaType: 'application/vnd.dev.sigstore.trustedroot+json;version=0.1',
    certificateAuthorities: [{ uri: url, certChain, validFor: { start: START } }],
    tlogs: [trustedLog(url, logKeys)],
    ctlogs: [trustedLog(url, ctKeys)],
  });
  const service = { url, majorApiVersion: 1, validFor: { start: START }, operator: 'mock' };
  const signingConfig = write(`${prefix}-signing.json`, {
    mediaType: 'application/vnd.dev.sigstore.signingconfig.v0.2+json',
    caUrls: [service],
    rekorTlogUrls: [service],
    rekorTlogConfig: { selector: 'ANY' },
  });

  /** A signer for `signing.js`, who has a made-up token. */
  function identity(issuer, subject) {
    const claims = { iss: issuer, sub: subject, aud: 'sigstore', exp: Math.floor(Date.now() / 1000) + 3600 };
    const token = `${base64url({ alg: 'RS256' })}.${base64url(claims)}.${base64url('unchecked')}`;
    const root = `--trusted-root=${trustedRoot}`;
    const common = [root, `--identity-token=${token}`, '--oidc-disable-ambient-providers'];
    const legacy = ['--use-signing-config=false', `--fulcio-url=${url}`, `--rekor-url=${url}`];
    return {
      signingFlags: (isBundle) => [...common, ...(isBundle ? [`--signing-config=${signingConfig}`] : legacy)],
      verifyingFlags: [
        root,
        `--rekor-url=${url}`,
        `--certificate-oidc-issuer=${issuer}`,
        `--certificate-identity=${subject}`,
      ],
    };
  }

  return { trustedRoot, identity, stop };
}

function trustedLog(baseUrl, { publicKey }) {
  const der = publicKey.export({ type: 'spki', format: 'der' });
  return {
    baseUrl,
    hashAlgorithm: 'SHA2_256',
    publicKey: { rawBytes: der.toString('base64'), keyDetails: 'PKIX_ECDSA_P256_SHA_256', validFor: { start: START } },
    logId: { keyId: sha256(der, 'base64') },
  };
}

/** Rekor logs an envelope's hashes and signatures. The mock would log the proposal as it is. */
function asRekorStoresIt({ apiVersion, kind, spec: { proposedContent } }) {
  const { payload, signatures } = JSON.parse(proposedContent.envelope);
  const hashOf = (bytes) => ({ algorithm: 'sha256', value: sha256(bytes, 'hex') });
  const spec = {
    envelopeHash: hashOf(proposedContent.envelope),
    payloadHash: hashOf(Buffer.from(payload, 'base64')),
    signatures: signatures.map(({ sig }) => ({ signature: sig, verifier: proposedContent.verifiers[0] })),
  };
  return { apiVersion, kind, spec };
}

/**
 * Two of the mock's packages work only if they share one copy of @peculiar/asn1-schema. npm installs one for each, since
 * usher depends on a later version. So this gives the second package the first one's copy.
 */
function loadMock() {
  const SCHEMA = '@peculiar/asn1-schema';
  const require = createRequire(import.meta.url);
  const [first, second] = ['@peculiar/webcrypto', 'webcrypto-core'].map((name) => createRequire(require.resolve(name)));
  first(SCHEMA);
  require.cache[second.resolve(SCHEMA)] = require.cache[first.resolve(SCHEMA)];
  return require('@sigstore/mock');
}
