// Reads what a test passes in: objects, a handler with its options, and the answers for `fetch`.
import type { Registry } from '../admission/registry.js';
import { isRecord, own } from '../base/json.js';
import { readYaml } from '../base/yaml.js';
import { checkConfig } from '../config/config.js';
import { configure } from '../config/configure.js';
import {
  FetchError,
  type Fetch,
  type FetchOptions,
  type FetchResponse,
  type RequestOptions,
} from '../contract/fetch.js';
import type { Handler } from '../contract/handler.js';
import type { Unstructured } from '../kube/objects.js';

/** A Kubernetes object as a test may give it. */
export type ObjectOrYaml = object | string;

export function objectOf(manifest: ObjectOrYaml): Unstructured {
  const values = typeof manifest === 'string' ? readYaml(manifest, 'the YAML').map(({ value }) => value) : [manifest];
  const object = values[0] as Unstructured | undefined;
  if (values.length === 1 && object?.apiVersion && object.kind) return object;
  throw new TypeError('give one object at a time, with its apiVersion and kind');
}

/** The registry of one handler. `caller` stands where an error would name a file. */
export function registryOf<Options>(
  handler: Handler<Options>,
  options: object | undefined,
  caller: string,
): Promise<Registry> {
  const config = { version: 1, handlers: { [handler.name]: { options: options ?? {} } } };
  const source = checkConfig(config, process.cwd(), () => caller);
  return configure(source, { catalog: { [handler.name]: () => handler } });
}

/** The text of a 200 answer, or any answer. */
type StubAnswer = string | { status: number; headers?: Record<string, string>; body?: string | Uint8Array };

/** The answer for each URL, or a function that gives it. */
export type FetchStub =
  | Record<string, StubAnswer>
  | ((url: string, options?: FetchOptions & RequestOptions) => StubAnswer | Promise<StubAnswer>);

export function fetchOf(stub: FetchStub): Fetch {
  async function request(url: string, options?: FetchOptions & RequestOptions): Promise<FetchResponse> {
    const given = typeof stub === 'function' ? await stub(url, options) : own(stub, url);
    if (given === undefined) throw new FetchError(`the test has no answer for ${url}; give one in the option fetch`);
    const answer = typeof given === 'string' ? { status: 200, body: given } : given;
    if (!isRecord(answer) || typeof answer.status !== 'number') {
      throw new TypeError(`the test's answer for ${url} is not text; pass it through JSON.stringify`);
    }
    const { status, headers = {}, body = '' } = answer;
    const bytes = Buffer.from(body);
    if (status < 300 && bytes.length > (options?.maxBytes ?? Infinity)) {
      throw new FetchError(`cannot fetch ${url}: the answer is larger than maxBytes`, { reason: 'too-large' });
    }
    return { status, headers: Object.fromEntries(new Headers(headers)), bytes, url };
  }

  async function fetchText(url: string, options?: FetchOptions): Promise<string> {
    const { status, bytes } = await request(url, options);
    if (status !== 200) throw new FetchError(`cannot fetch ${url}: the answer is HTTP ${status}, not 200`);
    return bytes.toString();
  }

  return Object.assign(fetchText, { request, requestDetached: request });
}
