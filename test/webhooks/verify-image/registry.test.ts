// How verify-image talks to registries: logins, redirects, referrers, outages and the outbound guard.
import { describe, expect, test } from 'vitest';
import { defineHandler, kinds } from '../../../src/index.js';
import { runHandler } from '../../../src/testing.js';
import { verifyImage } from '../../../webhooks/verify-image/index.js';
import { podWith } from '../../support/requests.js';
import { digestOf } from '../../support/scripted-registry.js';
import { allowed, denied, failed, verdictOf } from '../../support/verdicts.js';
import { creating, imagesIn, keyFileOf, registryForTest, stranger, trusted, worldWith } from './world.js';

const LOGIN = btoa('robot:hunter2');
const BASIC = `Basic ${LOGIN}`;
const TOKEN = 'Bearer t0ken';

const secretWith = (auths, key = '.dockerconfigjson') => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'pull', namespace: 'usher-system' },
  data: { [key]: btoa(typeof auths === 'string' ? auths : JSON.stringify(key === '.dockercfg' ? auths : { auths })) },
});
const withLogin = (options) => ({
  options: { pullSecrets: ['pull'], ...options },
  objects: (host) => [secretWith({ [host]: { auth: LOGIN } })],
});
const challenge = (response, header) => response.writeHead(401, { 'www-authenticate': header }).end();

function requireBasic(registry) {
  registry.intercept = ({ headers }, response) =>
    headers.authorization === BASIC || challenge(response, 'Basic realm=""');
}

/** The token service is at `/token` of the same registry, unless `realm` says otherwise. */
function requireToken(registry, { realm = `http://${registry.host}/token`, login, answer = { token: 't0ken' } } = {}) {
  registry.intercept = ({ url, headers: { authorization } }, response) => {
    if (url.startsWith('/token')) response.writeHead(authorization === login ? 200 : 401).end(JSON.stringify(answer));
    else if (authorization !== TOKEN)
      challenge(response, `Bearer realm="${realm}",service="a, b",scope="repository:x:push"`);
  };
}

describe('a login', () => {
  test('is sent for a Basic challenge, and kept for the next requests', async () => {
    const { engine, registry, signed } = await worldWith(withLogin());
    requireBasic(registry);
    expect(verdictOf(await engine.admit(creating(signed().tagged)))).toEqual(allowed());
    expect(registry.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, BASIC, BASIC, BASIC]);
  });

  test.each([
    ['a login', withLogin(), { login: BASIC }],
    ['none', {}, { answer: { access_token: 't0ken' } }],
    ['none, after a stale one', withLogin(), {}],
  ])('with %s gets a token for this one pull', async (_, world, service) => {
    const { engine, registry, signed } = await worldWith(world);
    requireToken(registry, service);
    expect(verdictOf(await engine.admit(creating(signed().tagged)))).toEqual(allowed());
    const { url } = registry.requests.findLast((request) => request.url.startsWith('/token'));
    expect(url).toBe('/token?service=a%2C+b&scope=repository%3Ashop%2Fapp%3Apull');
  });

  test.each([
    ['pull', [], 'the Secret usher-system/pull was not found; check its name, or add a login to pullSecrets'],
    ['other/pull', [], 'the Secret other/pull was not found; check its name, or add a login to pullSecrets'],
    [
      'pull',
      [secretWith('{"auths": hunter2')],
      'the Secret usher-system/pull holds no valid .dockerconfigjson; check its name, or add a login to pullSecrets',
    ],
    ['pull', (host) => [secretWith({ [host]: { auth: btoa('a:b') } })], 'check its name and the login in pullSecrets'],
  ])('that is lacking is a failure which quotes nothing: %#', async (name, objects, advice) => {
    const { engine, registry, signed, line } = await worldWith({ options: { pullSecrets: [name] }, objects });
    requireBasic(registry);
    const { tagged } = signed();
    expect(verdictOf(await engine.admit(creating(tagged)))).toEqual(
      failed(
        line(`could not decide on ${tagged}: the registry refuses access to the repository (HTTP 401); ${advice}`),
      ),
    );
  });

  test.each([
    ['an error that echoes it', 500, (authorization) => authorization],
    ['a broken token', 200, (authorization) => `{"token": ${authorization}`],
    ['a token that is no header', 200, (authorization) => JSON.stringify({ token: `${authorization}\n` })],
    ['an endless token', 200, (authorization) => authorization.repeat(10_000)],
  ])('stays out of the failure for %s', async (_, status, bodyOf) => {
    const { engine, registry, signed } = await worldWith(withLogin());
    registry.intercept = ({ url, headers }, response) =>
      url.startsWith('/token')
        ? response.writeHead(status).end(bodyOf(headers.authorization))
        : challenge(response, `Bearer realm="http://${registry.host}/token"`);
    const { code, reports } = await engine.admit(creating(signed().pinned));
    expect(code).toBe(500);
    expect(JSON.stringify(reports)).not.toMatch(new RegExp(`${LOGIN.slice(0, 8)}|hunter2|Basic`));
  });

  test('needs a right to that one Secret', async () => {
    const { engine } = await worldWith({ options: { pullSecrets: ['pull'] } });
    const rule = { apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list', 'watch'] };
    expect(engine.registry.permissions).toEqual([{ ...rule, resourceNames: ['pull'], namespace: 'usher-system' }]);
  });
});

// These name hosts that are not on loopback, so `runHandler` answers in place of the network.
describe('names', () => {
  const DIGEST = digestOf('image');

  /** The requests for one image, if its registry refuses all logins but `BASIC`. */
  async function requestsFor(image, objects = []) {
    const seen = [];
    const fetch = (url, { headers }) => {
      seen.push({ url, ...headers });
      return objects.length > 0 && headers.authorization !== BASIC
        ? { status: 401, headers: { 'www-authenticate': 'Basic' } }
        : { status: 200, headers: { 'docker-content-digest': DIGEST } };
    };
    const options = { rules: [{ images: ['*'] }], pullSecrets: ['pull'] };
    await runHandler(verifyImage, podWith(image), { options, objects, fetch }).catch(() => {});
    return seen;
  }

  test.each([
    ['redis', 'https://registry-1.docker.io/v2/library/redis/manifests/latest'],
    ['index.docker.io/a/b:1', 'https://registry-1.docker.io/v2/a/b/manifests/1'],
    ['Registry.Example.:443/a:1', 'https://registry.example/v2/a/manifests/1'],
    ['localhost/a:1', 'https://localhost/v2/a/manifests/1'],
    ['registry:5000/a/b/c', 'https://registry:5000/v2/a/b/c/manifests/latest'],
  ])('%s is asked for at %s', async (image, url) => {
    expect(await requestsFor(image)).toEqual([{ url, accept: expect.stringContaining('image.index') }]);
  });

  test.each([
    ['https://index.docker.io/v1/', 'redis', true],
    ['docker.io', 'a/b', true],
    ['http://r.example/v2/', 'r.example/a', true],
    ['r.example/shop', 'r.example/shop/a', true],
    ['*.example', 'r.example/a', true],
    ['r.example/shop', 'r.example/other/a', false],
    ['*.example', 'a.r.example/a', false],
    ['r.*', 'r.example:5000/a', false],
    ['r.example', 'r.example:5000/a', false],
    ['r.example', 'r.example.evil.example/a', false],
    ['registry', 'redis', false],
  ])('the login for %s is sent for %s: %s', async (key, image, isSent) => {
    const seen = await requestsFor(image, [secretWith({ [key]: { username: 'robot', password: 'hunter2' } })]);
    expect(seen.map(({ authorization }) => authorization)).toEqual(isSent ? [undefined, BASIC] : [undefined]);
  });

  test('each login that fits is tried, the most specific first', async () => {
    const auths = { '*.example': { auth: LOGIN }, 'r.example': { auth: 'YTpi' }, 'r.example/a': { auth: 'Yzpk' } };
    const seen = await requestsFor('r.example/a', [secretWith(auths, '.dockercfg')]);
    expect(seen.map(({ authorization }) => authorization)).toEqual([undefined, 'Basic Yzpk', 'Basic YTpi', BASIC]);
  });

  test('a token service is asked for in the name of the registry that named it', async () => {
    const asked = [];
    const fetch = (url, { namedBy }) => {
      asked.push([new URL(url).host, namedBy]);
      return { status: 401, headers: { 'www-authenticate': 'Bearer realm="https://inside.example/token"' } };
    };
    const options = { rules: [{ images: ['*'] }], allowedHosts: ['inside.example'] };
    await expect(runHandler(verifyImage, podWith('r.example/a'), { options, fetch })).rejects.toThrow('HTTP 401');
    expect(asked).toContainEqual(['inside.example', 'https://r.example']);
  });

  test('a registry on HTTPS cannot have a login sent in the clear', async () => {
    const fetch = () => ({ status: 401, headers: { 'www-authenticate': 'Bearer realm="http://r.example/token"' } });
    const running = runHandler(verifyImage, podWith('r.example/a'), { options: { rules: [{ images: ['*'] }] }, fetch });
    await expect(running).rejects.toThrow("the registry's token service does not use HTTPS");
  });
});

describe('the guard', () => {
  test("keeps a tenant's image name from an internal address that only a * covers", async () => {
    const internal = await registryForTest();
    const options = { rules: [{ images: ['*'], keys: [keyFileOf(trusted)] }] };
    const { engine } = await worldWith({ options });
    const { tagged, pinned } = internal.push('a');
    for (const image of [tagged, pinned, tagged.replace('127.0.0.1', 'localhost')]) {
      expect((await engine.admit(creating(image))).denials).toEqual([
        expect.stringContaining('internal address (loopback); an administrator can list it in the option allowedHosts'),
      ]);
    }
    expect(internal.requests).toEqual([]);
  });

  test('opens the registry to no other handler', async () => {
    const reader = defineHandler({
      name: 'reader',
      match: kinds.Pod,
      validate: async ({ fetch }) => void (await fetch(url)),
    });
    const { engine, registry } = await worldWith({ custom: [reader], config: { outbound: { allowHttp: true } } });
    const url = `http://${registry.host}/v2/`;
    expect((await engine.admit(creating('other'))).denials).toEqual([expect.stringContaining('internal address')]);
    expect(registry.requests).toEqual([]);
  });

  test.each([
    ['a realm', (response, url) => challenge(response, `Bearer realm="${url}"`)],
    ['a redirect', (response, location) => response.writeHead(307, { location }).end()],
    ['a next page', (response, url) => response.writeHead(200, { link: `<${url}>; rel="next"` }).end('{}')],
  ])('refuses %s that leads to another internal host', async (_, mislead) => {
    const internal = await registryForTest();
    const { engine, registry } = await worldWith(withLogin());
    registry.intercept = ({ url }, response) =>
      url.includes('/referrers/') && mislead(response, `http://${internal.host}/a`);
    expect((await engine.admit(creating(registry.push('shop/app').tagged))).code).toBe(500);
    expect(internal.requests).toEqual([]);
  });
});

describe('a blob store', () => {
  async function worldWithStore() {
    const store = await registryForTest('127.0.0.2');
    const world = await worldWith({
      ...withLogin(),
      options: (host) => ({ pullSecrets: ['pull'], plainHttp: [host, store.host] }),
    });
    world.registry.intercept = ({ url, headers }, response) => {
      if (headers.authorization !== BASIC) challenge(response, 'Basic');
      else if (url.includes('/blobs/')) response.writeHead(307, { location: `http://${store.host}${url}` }).end();
    };
    return { ...world, store };
  }

  test('is reached without the login', async () => {
    const { engine, registry, store, signed } = await worldWithStore();
    store.intercept = ({ url }, response) => response.writeHead(200).end(registry.contentAt(url));
    expect(verdictOf(await engine.admit(creating(signed().tagged)))).toEqual(allowed());
    expect(store.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });

  test('cannot ask for it', async () => {
    const { engine, store, signed } = await worldWithStore();
    store.intercept = (_, response) => challenge(response, `Bearer realm="http://${store.host}/token"`);
    expect((await engine.admit(creating(signed().tagged))).code).toBe(500);
    expect(store.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });
});

test.each([0, 1, 100])('a bundle is found among strangers, with %d referrers on a page', async (perPage) => {
  const { engine, registry } = await worldWith();
  const image = registry.push('shop/app');
  for (const signer of [stranger, stranger, trusted, stranger]) registry.bundle(image, signer);
  registry.referrersPerPage = perPage;
  expect(verdictOf(await engine.admit(creating(image.tagged)))).toEqual(allowed());
});

describe('a hostile registry', () => {
  test('that names a signed digest for an unsigned image gets the signed one pinned', async () => {
    const { engine, registry, signed } = await worldWith();
    const [good, bad] = [signed('shop/app', 'good'), registry.push('shop/app')];
    const digests = [good.digest, bad.digest];
    registry.intercept = ({ url }, response) =>
      url.endsWith('/v1') && response.writeHead(200, { 'docker-content-digest': digests.shift() }).end();
    expect(imagesIn(await engine.admit(creating(bad.tagged)))).toEqual([`${bad.tagged}@${good.digest}`]);
  });

  test.each([{}, { 'docker-content-digest': 'sha256:x@evil' }])(
    'that gives the headers %j has its manifest hashed',
    async (headers) => {
      const { engine, registry, signed } = await worldWith();
      const { tagged, pinned } = signed();
      registry.intercept = ({ url }, response) =>
        url.endsWith('/v1') && response.writeHead(200, headers).end(registry.contentAt(url));
      expect(imagesIn(await engine.admit(creating(tagged)))).toEqual([pinned]);
    },
  );

  test("cannot pass off one image's signature as another's", async () => {
    const { engine, registry, signed, line } = await worldWith();
    const [good, bad] = [signed('shop/app', 'good'), registry.push('shop/app')];
    const hexOf = ({ digest }) => digest.split(':')[1];
    registry.intercept = ({ url }, response) =>
      url.endsWith('.sig') && response.writeHead(200).end(registry.contentAt(url.replace(hexOf(bad), hexOf(good))));
    expect(verdictOf(await engine.admit(creating(bad.tagged)))).toEqual(
      denied(line(`${bad.pinned} has no trusted signature: one is for another digest`)),
    );
  });

  test.each([
    ['a huge manifest', (_, response) => response.writeHead(200).end(' '.repeat(5 * 1024 * 1024))],
    ['endless pages', ({ url }, response) => response.writeHead(200, { link: `<${url}1>; rel=next` }).end('{}')],
  ])('with %s is read only so far, and denied', async (_, answer) => {
    const { engine, registry } = await worldWith();
    registry.intercept = answer;
    const { code, denials } = await engine.admit(creating(registry.push('shop/app').pinned));
    expect({ code, denials }).toEqual({ code: 403, denials: [expect.stringContaining('so not all were read')] });
    expect(registry.requests.length).toBeLessThan(200);
  });
});

test('the pages of referrers end once they have listed thousands', async () => {
  const { engine, registry } = await worldWith();
  const page = JSON.stringify({ manifests: Array(1500).fill({}) });
  registry.intercept = ({ url }, response) =>
    url.includes('/referrers/') && response.writeHead(200, { link: `<${url}1>; rel=next` }).end(page);
  const { denials } = await engine.admit(creating(registry.push('shop/app').pinned));
  expect(denials).toEqual([expect.stringContaining('more than 2000 referrers')]);
  expect(registry.requests.filter(({ url }) => url.includes('/referrers/'))).toHaveLength(2);
});

describe('an outage', () => {
  test.each([
    [429, 'HTTP 429, too many requests'],
    [503, 'HTTP 503'],
  ])('with %d is a failure, for a tag as for a digest', async (status, text) => {
    const { engine, registry, signed, line } = await worldWith();
    const { tagged, pinned } = signed();
    registry.intercept = (_, response) => response.writeHead(status).end();
    for (const image of [tagged, pinned]) {
      expect(verdictOf(await engine.admit(creating(image)))).toEqual(
        failed(line(`could not decide on ${image}: the registry answers ${text}; try again later`)),
      );
    }
  });

  test('of the whole registry is a failure', async () => {
    const { engine, registry, signed } = await worldWith();
    registry.close();
    const { code, denials } = await engine.admit(creating(signed().tagged));
    expect({ code, denials }).toEqual({ code: 500, denials: [expect.stringContaining('the connection was refused')] });
  });

  test('under failurePolicy: Ignore admits that image, but not an unsigned one beside it', async () => {
    const { engine, registry } = await worldWith({ entry: { failurePolicy: 'Ignore' } });
    const [down, bad] = [registry.push('shop/down').tagged, registry.push('shop/bad').tagged];
    registry.intercept = ({ url }, response) => url.includes('/down/') && response.writeHead(503).end();
    expect((await engine.admit(creating(down))).allowed).toBe(true);
    expect((await engine.admit(creating([down, bad]))).denials).toEqual([expect.stringContaining('is not signed')]);
  });
});
