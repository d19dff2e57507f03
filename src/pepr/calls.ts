// Takes a call of `K8s` where its scope says: to the API server, to the files that stand in for one, or nowhere.
import { STATUS_CODES } from 'node:http';
import { withAdviceToGrant } from '../admission/permissions.js';
import { resumeInTurn } from '../admission/supervisor.js';
import { messageOf } from '../base/errors.js';
import { isRecord } from '../base/json.js';
import { copyJson } from '../base/json-copy.js';
import { ApiError, LookupError, type ApiAnswer, type ApiCall, type Cluster } from '../contract/cluster.js';
import { silentLog } from '../contract/context.js';
import type { ReconcileContext, ReplicaContext } from '../contract/controller.js';
import { failingFetch } from '../contract/fetch.js';
import { currentScope, isDryRun, Link, type Scope } from './scope.js';

/** What Pepr's `fetch` gives, and what its `K8s` throws. */
export interface FetchResponse<T = unknown> {
  data: T;
  ok: boolean;
  status: number;
  statusText: string;
  headers: Headers;
  /** The error, if there was no answer. */
  e?: unknown;
}

/** The scope of code that has none. It reads through the replica that started last, and may not write. */
export const untraced: Scope = { link: new Link() };

const UNTRACED_WRITE =
  'usher cannot tell whether this write belongs to a dry run; make it in an action, a promise or a timer, not in the listener of an event';

/** The error behind each failure that `K8s` has thrown. */
const errors = new WeakMap<object, LookupError>();
let isSecretRead = false;

const isAboutSecrets = ({ path }: ApiCall): boolean => /\/secrets\b/.test(path);

/** An error with a message in place of a failure of `K8s`, which is a plain object. Anything else stays as it is. */
export function errorOf(thrown: unknown): unknown {
  return (isRecord(thrown) && errors.get(thrown)) || thrown;
}

/** Whether a module has been given a Secret by `K8s`, so that its errors may quote one. */
export function hasReadSecrets(): boolean {
  return isSecretRead;
}

/** What Pepr's client throws for an answer that is not a success. */
export function failureOf({ status, headers, body }: ApiAnswer): FetchResponse {
  const statusText = STATUS_CODES[status] ?? '';
  const given = isRecord(body) && typeof body.message === 'string' ? body.message : undefined;
  const message = withAdviceToGrant(given ?? `the API server answered ${status}`);
  const data = given === undefined ? body : { ...(body as object), message };
  const failure = { data, ok: false, status, statusText, headers: new Headers(headers as Record<string, string>) };
  errors.set(failure, new ApiError(status, given ?? message));
  return failure;
}

/** What Pepr's client makes of a call that got no answer. */
export function failureWithoutAnswer(error: unknown): FetchResponse<undefined> {
  const statusText = messageOf(error);
  const failure = { data: undefined, ok: false, status: 400, statusText, headers: new Headers(), e: error };
  errors.set(failure, new LookupError(statusText));
  return failure;
}

/** Lets an action go on after `work` in a turn of its review, where the watchdog can stop it. */
export function inTurn<T>({ review, isOver }: Scope, work: Promise<T>): Promise<T> {
  return review && !isOver ? resumeInTurn(review, work) : work;
}

/** What the calls of a module need of a replica. */
type Reach = Pick<ReplicaContext, 'callApi' | 'fetch' | 'log'>;

const unreachable = (): Error => new Error('loading reaches no cluster or network');
const NOWHERE: Reach = {
  callApi: () => Promise.reject(unreachable()),
  fetch: failingFetch(unreachable),
  log: silentLog,
};

/** The replica of a scope. Top-level code waits here until a server has started, and in a command for ever. */
export async function replicaOf({ link, load }: Scope): Promise<Reach> {
  if (link.replica) return link.replica;
  if (link === untraced.link) throw new LookupError('this call of a Pepr module is in no action, and no server runs');
  return new Promise((resolve) => {
    load?.held.push({ origin: new Error(), fail: () => resolve(NOWHERE) });
    void link.connected.then(resolve);
  });
}

/** Makes a call that changes nothing. Where there is no API server to call, `lookUp` answers it. */
export async function read(call: ApiCall, lookUp: (cluster: Cluster) => Promise<unknown>): Promise<unknown> {
  const scope = currentScope() ?? untraced;
  isSecretRead ||= isAboutSecrets(call);
  const context = scope.review ?? scope.reconcile;
  if (context && !scope.link.replica) return copyJson(await lookUp(context.cluster));
  return inTurn(scope, send(await replicaOf(scope), call));
}

export function hasStoppedLeading({ isLeading, signal }: ReconcileContext): boolean {
  return signal.aborted || !isLeading();
}

/** Makes a call that changes something. If the scope may not write, it sends nothing and gives `assumed`. */
export async function write(call: ApiCall, assumed: unknown): Promise<unknown> {
  const scope = currentScope();
  if (!scope) throw new Error(UNTRACED_WRITE);
  const { link, review, reconcile, load } = scope;
  isSecretRead ||= isAboutSecrets(call);

  const attempt = async (): Promise<unknown> => {
    if (reconcile && hasStoppedLeading(reconcile)) {
      throw failureWithoutAnswer(new LookupError('this replica no longer leads, so it may not write')) as unknown;
    }
    if (link.replica && !isDryRun(scope)) return inTurn(scope, send(link.replica, call));
    const { log } = review ?? reconcile ?? link.replica!;
    const fields = { method: call.method, path: call.path };
    if (review?.request.dryRun || link.role === 'dry runs') log.debug(fields, 'would write; the request is a dry run');
    else if (link.replica) log.info(fields, 'would write; the handler is not enforcing');
    else log.warn(fields, 'would write; there is no cluster');
    return assumed;
  };
  if (link.replica || review || reconcile) return attempt();

  // Top-level code waits for a server. If it cannot make its module meanwhile, the loader calls `assume`.
  return new Promise((resolve) => {
    let isAssumed = false;
    const assume = (): typeof attempt => {
      isAssumed = true;
      resolve(assumed);
      return attempt;
    };
    load?.held.push({ origin: new Error(), assume });
    void link.connected.then(() => isAssumed || resolve(attempt()));
  });
}

async function send({ callApi, log }: Reach, call: ApiCall): Promise<unknown> {
  const answer = await callApi(call).catch((error: unknown) => {
    throw failureWithoutAnswer(error) as unknown;
  });
  if (answer.status >= 200 && answer.status < 300) return copyJson(answer.body);
  const failure = failureOf(isAboutSecrets(call) ? withoutQuotes(answer) : answer);
  // Log a lack of rights here, since many modules catch a failure and say little about it.
  const { message } = errors.get(failure)!;
  const reason = withAdviceToGrant(message);
  if (reason !== message) log.warn({ reason }, 'a call of a Pepr module is forbidden');
  throw failure as unknown;
}

/** The statuses with which the API server refuses a body. Its message may then quote the body, or the stored object. */
const QUOTING_STATUSES = [400, 422, 500];

function withoutQuotes(answer: ApiAnswer): ApiAnswer {
  const { status: code, body } = answer;
  if (!QUOTING_STATUSES.includes(code)) return answer;
  const message = `the API server answered ${code}; its message is withheld, since it may quote the Secret`;
  const reason = isRecord(body) ? body.reason : undefined;
  return { ...answer, body: { kind: 'Status', apiVersion: 'v1', status: 'Failure', message, reason, code } };
}
