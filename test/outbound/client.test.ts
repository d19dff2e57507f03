import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { FetchError } from '../../src/contract/fetch.js';
import { createFetchSource } from '../../src/outbound/client.js';
import { startWebServer } from '../support/web.js';

// Every URL here names a server that this file started, so even a broken guard would reach nothing else.
const MIB = 1024 * 1024;
const LISTED = { allowedHosts: ['127.0.0.1'] };
const redirect = (location) => (response) => response.writeHead(302, { location }).end();
const gzipped = (body) => (response) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(body);

let web, plain, unlisted;
beforeAll(async () => {
  web = await startWebServer({ '/a': 'hello' });
  plain = await startWebServer({ '/a': 'clear' }, { secure: false });
  unlisted = await startWebServer({ '/a': 'hidden' }, { host: '127.0.0.2' });
});

const fetchText = (url, { policy = LISTED, signal = new AbortController().signal, ...options } = {}) =>
  createFetchSource(policy)(signal)(url, { ca: web.ca, ...options });

async function failure(url, options) {
  const error = await fetchText(url, options).catch((error) => error);
  expect(error).toBeInstanceOf(FetchError);
  return error.message;
}

let routeCount = 0;
function urlOf(route) {
  web.routes[`/${++routeCount}`] = route;
  return `${web.url}/${routeCount}`;
}

describe('a request', () => {
  test('gives the text, and sends nothing about usher but its name', async () => {
    expect(await fetchText(`${web.url}/a?ref=main`)).toBe('hello');
    const { method, url, headers } = web.requests.at(-1);
    expect([method, url]).toEqual(['GET', '/a?ref=main']);
    expect(Object.keys(headers).sort()).toEqual(['accept-encoding', 'connection', 'host', 'user-agent']);
  });

  test('posts JSON, and does not follow it to another place', async () => {
    const echo = urlOf((response, { method, headers, body }) =>
      response.end(`${method} ${headers['content-type']} ${body}`),
    );
    expect(await fetchText(echo, { json: { a: 'é' } })).toBe('POST application/json {"a":"é"}');
    expect(await failure(urlOf(redirect('/a')), { json: {} })).toContain('HTTP 302');
  });

  test('verifies the certificate unless told not to', async () => {
    expect(await failure(`${web.url}/a`, { ca: undefined })).toContain("the server's certificate is not trusted");
    expect(await fetchText(`${web.url}/a`, { ca: undefined, insecure: true })).toBe('hello');
  });

  test('trusts its own CA, and not that of the request before', async () => {
    expect(await fetchText(`${web.url}/a`)).toBe('hello');
    expect(await failure(`${web.url}/a`, { ca: unlisted.ca })).toContain('not trusted');
    expect(await fetchText(`${web.url}/a`)).toBe('hello');
  });

  test('keeps the body and the query out of its error', async () => {
    const url = urlOf((response) => response.writeHead(403, 'secret').end('secret'));
    expect(await failure(`${url}?token=secret#secret`)).toBe(`cannot fetch ${url}: the answer is HTTP 403, not 200`);
  });
});

describe('the guard', () => {
  test.each(['127.0.0.1', 'localhost', '0x7f.1', '2130706433', '0177.0.0.1', '[::ffff:127.0.0.1]'])(
    'does not connect to %s',
    async (host) => {
      const before = web.connections();
      expect(await failure(`https://${host}:${web.port}/a`, { policy: {} })).toContain('internal address (loopback)');
      expect(web.connections()).toBe(before);
    },
  );

  test.each(['localhost', '127.0.0.0/8'])('reaches a name once %s is listed', async (entry) => {
    const policy = { allowedHosts: [entry], onlyAllowedHosts: true };
    expect(await fetchText(`https://localhost:${web.port}/a`, { policy })).toBe('hello');
  });

  test('wants its own opt-in for http', async () => {
    expect(await failure(`${plain.url}/a`, { insecure: true })).toContain('set outbound.allowHttp');
    expect(plain.connections()).toBe(0);
    expect(await fetchText(`${plain.url}/a`, { policy: { ...LISTED, allowHttp: true } })).toBe('clear');
  });

  test('refuses other schemes, credentials and what is no URL', async () => {
    expect(await failure(`ftp://127.0.0.1:${web.port}/a`)).toContain('use https');
    expect(await failure('data:text/plain,secret')).toBe(
      'cannot fetch data://: the scheme is not supported; use https',
    );
    expect(await failure(`https://me:secret@127.0.0.1:${web.port}/a`)).toBe(
      `cannot fetch ${web.url}/a: credentials are never sent; remove them from the URL`,
    );
    expect(await failure('a.yaml')).toContain('the URL is not valid');
  });
});

describe('redirects', () => {
  test('are followed three times', async () => {
    const chain = (length) => (length === 0 ? '/a' : urlOf(redirect(chain(length - 1))));
    expect(await fetchText(chain(3))).toBe('hello');
    expect(await failure(chain(4))).toContain('more than 3 times');
  });

  test('are each judged again', async () => {
    expect(await failure(urlOf(redirect(`${unlisted.url}/a`)))).toContain('127.0.0.2 is an internal address');
    expect(unlisted.connections()).toBe(0);
    expect(await failure(urlOf(redirect(`https://a:b@127.0.0.1:${web.port}/a`)))).toContain('credentials');
    expect(await failure(urlOf(redirect('https://')))).toContain('no valid URL');
  });

  test('never lead from https to http', async () => {
    const policy = { ...LISTED, allowHttp: true };
    expect(await failure(urlOf(redirect(`${plain.url}/a`)), { policy })).toContain('away from https');
  });
});

describe('an answer', () => {
  test('may hold 1 MiB, counted after decompression', async () => {
    expect(await fetchText(urlOf('x'.repeat(MIB)))).toHaveLength(MIB);
    expect(await fetchText(urlOf(gzipped(gzipSync('x'.repeat(MIB)))))).toHaveLength(MIB);
    expect(await failure(urlOf('x'.repeat(MIB + 1)))).toContain('larger than 1 MiB');
    expect(await failure(urlOf(gzipped(gzipSync(Buffer.alloc(20 * MIB)))))).toContain('larger than 1 MiB');
  });

  test.each([
    ['never starts', () => {}],
    ['never ends', (response) => response.write('x')],
    ['never ends, compressed', (response) => response.writeHead(200, { 'content-encoding': 'gzip' }).flushHeaders()],
  ])('that %s meets the deadline', async (_, route) => {
    expect(await failure(urlOf(route), { timeoutSeconds: 0.3 })).toContain('no complete answer within 0.3 s');
  });

  test('is not waited for once the caller has given up', async () => {
    const caller = new AbortController();
    const url = urlOf(() => caller.abort());
    expect(await failure(url, { signal: caller.signal })).toContain('cancelled');
  });

  test.each([
    ['cut short', (response) => response.write('x', () => response.destroy()), 'the connection was cut'],
    ['badly compressed', gzipped('secret'), 'the request failed (Z_DATA_ERROR)'],
    ['not text', (response) => response.end(Buffer.from([0xff, 0xfe])), 'not UTF-8'],
    [
      'another protocol',
      (response) => response.writeHead(101, { connection: 'upgrade', upgrade: 'other' }).end(),
      'without an answer',
    ],
  ])('that is %s is an error', async (_, route, cause) => {
    expect(await failure(urlOf(route))).toContain(cause);
  });
});

describe('fetch.request', () => {
  const BOTH = { allowedHosts: ['127.0.0.1', '127.0.0.2'] };
  const request = (url, options) =>
    createFetchSource(BOTH)(new AbortController().signal).request(url, { ca: web.ca + unlisted.ca, ...options });
  const moved = (status, location) => urlOf((response) => response.writeHead(status, { location }).end());

  test('sends any method, headers and body, and gives any status with its headers and bytes', async () => {
    const url = urlOf((response) => response.writeHead(418, { 'X-Two': ['a', 'b'] }).end(Buffer.from([0xff])));
    const answer = await request(url, { method: 'delete', headers: { 'X-Key': 'k', Host: 'other' }, body: 'é' });
    expect(answer).toMatchObject({ status: 418, headers: { 'x-two': 'a, b' }, bytes: Buffer.from([0xff]), url });
    const headers = { 'x-key': 'k', host: `127.0.0.1:${web.port}` };
    expect(web.requests.at(-1)).toMatchObject({ method: 'DELETE', headers, body: 'é' });
    expect((await request(urlOf(gzipped('')), { method: 'HEAD' })).status).toBe(200);
  });

  test('sends credentials and bodies to the first origin alone', async () => {
    const headers = { Authorization: 'secret', 'x-api-key': 'secret', accept: 'text/plain' };
    await request(moved(307, '/a'), { method: 'PUT', headers, body: 'b' });
    expect(web.requests.at(-1)).toMatchObject({ url: '/a', headers: { authorization: 'secret' }, body: 'b' });

    const elsewhere = `${unlisted.url}/a`;
    expect((await request(moved(307, elsewhere), { method: 'POST', body: 'secret' })).status).toBe(307);
    expect((await request(moved(307, elsewhere), { headers })).url).toBe(elsewhere);
    await request(moved(303, elsewhere), { method: 'POST', headers, body: 'secret' });
    expect(unlisted.requests.at(-1)).toMatchObject({ method: 'GET', headers: { accept: 'text/plain' } });
    expect(JSON.stringify(unlisted.requests)).not.toContain('secret');
  });

  test('caps the answer, without hiding a bad status', async () => {
    expect((await request(urlOf('x'.repeat(2 * MIB)), { maxBytes: 2 * MIB })).bytes).toHaveLength(2 * MIB);
    await expect(request(urlOf('xxx'), { maxBytes: 2 })).rejects.toMatchObject({ reason: 'too-large' });
    const down = urlOf((response) => response.writeHead(503).end('xxx'));
    expect(await request(down, { maxBytes: 2 })).toMatchObject({ status: 503, bytes: Buffer.from('xx') });
  });

  test('keeps a bad header out of its error', async () => {
    const error = await request(`${web.url}/a`, { headers: { authorization: 'secret\n' } }).catch((error) => error);
    expect(error.message).toBe(`cannot fetch ${web.url}/a: the request failed (ERR_INVALID_CHAR)`);
  });

  test('outlives the review only if it is detached', async () => {
    const { request, requestDetached } = createFetchSource(LISTED)(AbortSignal.abort());
    const options = { ca: web.ca, timeoutSeconds: 2 };
    await expect(request(`${web.url}/a`, options)).rejects.toThrow('cancelled');
    expect((await requestDetached(`${web.url}/a`, options)).status).toBe(200);
    await expect(requestDetached(`${web.url}/a`, { signal: AbortSignal.abort() })).rejects.toThrow('cancelled');
    await expect(
      requestDetached(
        urlOf(() => {}),
        { ...options, timeoutSeconds: 0.2 },
      ),
    ).rejects.toThrow('0.2 s');
  });
});

describe("a handler's own hosts", () => {
  const outcome = (behaviour, url, caller = 'owner') =>
    createFetchSource({}, [{ handler: { name: 'owner' }, behaviour }])(new AbortController().signal, caller)
      .request(url, { ca: web.ca })
      .then(
        ({ status }) => status,
        ({ reason }) => reason,
      );

  test('are open to it alone, on the port that it names', async () => {
    const allowedHosts = [`127.0.0.1:${web.port}`];
    expect(await outcome({ allowedHosts }, `${web.url}/a`)).toBe(200);
    expect(await outcome({ allowedHosts }, `${web.url}/a`, 'other')).toBe('refused');
    expect(await outcome({ allowedHosts }, `https://127.0.0.1:${plain.port}/a`)).toBe('refused');
    expect(await outcome({ allowedHosts }, urlOf(redirect(`${unlisted.url}/a`)))).toBe('refused');
    expect(await outcome({ allowedHosts: ['localhost'] }, `https://localhost:${web.port}/a`)).toBe(200);
  });

  test('are closed to a redirect from another host, and to a URL that it named', async () => {
    const request = (allowedHosts, url, options) => {
      const source = createFetchSource(LISTED, [{ handler: { name: 'owner' }, behaviour: { allowedHosts } }]);
      const { request } = source(new AbortController().signal, 'owner');
      return request(url, { insecure: true, ...options }).then(
        ({ status }) => status,
        ({ reason }) => reason,
      );
    };
    const inside = `${unlisted.url}/a`;
    for (const [allowedHosts, expected] of [
      [['127.0.0.2'], 'refused'],
      [['127.0.0.1', '127.0.0.2'], 200],
    ]) {
      expect(await request(allowedHosts, inside)).toBe(200);
      expect(await request(allowedHosts, urlOf(redirect(inside)))).toBe(expected);
      expect(await request(allowedHosts, inside, { namedBy: web.url })).toBe(expected);
    }
  });

  test('take plain HTTP only if they are named for it', async () => {
    const hosts = [`127.0.0.1:${plain.port}`];
    expect(await outcome({ plainHttpHosts: hosts }, `${plain.url}/a`)).toBe(200);
    expect(await outcome({ plainHttpHosts: hosts }, `${plain.url}/a`, 'other')).toBe('refused');
    expect(await outcome({ plainHttpHosts: hosts }, `http://localhost:${plain.port}/a`)).toBe('refused');
    expect(await outcome({ allowedHosts: hosts }, `${plain.url}/a`)).toBe('refused');
  });
});
