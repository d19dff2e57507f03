// Gives the registry of `signing.js` what hosted ones have: a login, the Referrers API, and blobs on another origin.
import { INDEX, listen } from './signing.js';

const TOKEN = 'a-token-of-the-proxy';
const PASSED_HEADERS = ['content-type', 'docker-content-digest'];

/**
 * A read-only front for `registry`. `login` is `user:password`, and `challenge` is `Bearer` or `Basic`. Bearer without
 * a login gives tokens to anyone. With `referrers`, it serves that API in pages of `pageSize` and hides the fallback tag.
 * `requests` and `storageRequests` record what arrived.
 */
export async function startRegistryProxy(registry, options = {}) {
  const { challenge, login, referrers = false, pageSize = Infinity, redirectsBlobs = false } = options;
  const basic = login && `Basic ${Buffer.from(login).toString('base64')}`;
  const requests = [];
  const storageRequests = [];

  async function pass({ method, url, headers }, response) {
    const answer = await fetch(`http://${registry.host}${url}`, {
      method,
      headers: { accept: headers.accept ?? '*/*' },
    });
    for (const name of [...PASSED_HEADERS, 'content-length']) {
      if (answer.headers.has(name)) response.setHeader(name, answer.headers.get(name));
    }
    response.writeHead(answer.status).end(Buffer.from(await answer.arrayBuffer()));
  }

  async function listReferrers(name, digest, url, response) {
    const index = await registry.manifest(name, digest.replace(':', '-')).catch(() => ({ manifests: [] }));
    const start = Number(url.searchParams.get('start'));
    const manifests = [];
    for (const entry of index.manifests.slice(start, start + pageSize)) {
      const { artifactType, annotations } = await registry.manifest(name, entry.digest);
      manifests.push({ ...entry, artifactType, annotations });
    }
    const end = start + pageSize;
    if (end < index.manifests.length) response.setHeader('link', `<${url.pathname}?start=${end}>; rel="next"`);
    response.writeHead(200, { 'content-type': INDEX });
    response.end(JSON.stringify({ schemaVersion: 2, mediaType: INDEX, manifests }));
  }

  async function answer(request, response) {
    const url = new URL(request.url, front.url);
    const { authorization } = request.headers;
    if (url.pathname === '/token') {
      if (basic && authorization !== basic) return response.writeHead(401).end();
      return response.end(JSON.stringify({ token: TOKEN }));
    }
    if (challenge && authorization !== (challenge === 'Basic' ? basic : `Bearer ${TOKEN}`)) {
      const offer = `${challenge} realm="${front.url}/token",service="proxy"`;
      return response.writeHead(401, { 'www-authenticate': offer }).end();
    }
    const [, name, kind, reference] = /^\/v2\/(.+)\/(manifests|blobs|referrers)\/([^/]+)$/.exec(url.pathname) ?? [];
    if (referrers && kind === 'referrers') return listReferrers(name, reference, url, response);
    if (referrers && /^sha256-[a-f0-9]+$/.test(reference)) return response.writeHead(404).end();
    if (redirectsBlobs && kind === 'blobs')
      return response.writeHead(307, { location: storage.url + request.url }).end();
    return pass(request, response);
  }

  const recording = (list, serve) => (request, response) => {
    list.push({ method: request.method, url: request.url, headers: request.headers });
    serve(request, response).catch(() => response.destroy());
  };
  const storage = await listen(recording(storageRequests, pass));
  const front = await listen(recording(requests, answer));

  return {
    host: front.host,
    storageHost: storage.host,
    requests,
    storageRequests,
    stop() {
      front.stop();
      storage.stop();
    },
  };
}
