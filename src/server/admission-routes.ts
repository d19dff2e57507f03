import type { Express, Request, Response } from 'express';
import { Deadline } from '../admission/deadline.js';
import { framesOf } from '../admission/findings.js';
import { PHASES, type Phase } from '../admission/binding.js';
import { DEFAULT_TIMEOUT_SECONDS } from '../admission/group-settings.js';
import { UnreadableReviewError } from '../admission/review.js';
import { Answerer, type AnswererOptions } from './answerer.js';
import type { CallerCheck } from './callers.js';
import { HttpError, send } from './http.js';
import { Intake } from './intake.js';
import { PROBE_GROUP } from './probe.js';
import { refusalLogger } from './review-log.js';
import { Traffic } from './traffic.js';

export type { Hooks } from './answerer.js';

export interface AdmissionRouteOptions extends AnswererOptions {
  checkCaller: CallerCheck;
  isDraining: () => boolean;
}

/** However short its timeout, a review waits long enough for one loop to be stopped. */
const MIN_PATIENCE_MILLISECONDS = 900;

/** Captures the token and the group in `/PHASE/TOKEN/GROUP`, and whatever follows them. */
const PATH_PARTS = /^\/\w+\/([^/]*)(?:\/([^/]*)(\/.*)?)?/;

const JSON_TYPE = /^application\/json\s*(;|$)/i;

/**
 * Waits for one round of the event loop, so that reviews which were judged together are answered together. Under load,
 * reading, judging and answering in batches saves about a quarter of the CPU.
 */
const restOfBatch = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

/** Adds `/mutate` and `/validate`, which take a review from its bytes to its answer. */
export function addAdmissionRoutes(app: Express, options: AdmissionRouteOptions): void {
  const { metrics, log } = options;
  const logRefusal = refusalLogger(log);
  const intake = new Intake(options.maxBodyBytes);
  const answerer = new Answerer(options);
  const traffic = new Traffic();

  async function review(phase: Phase, http: Request, deadline: Deadline, milliseconds: number): Promise<string> {
    const started = performance.now();
    const [, token = '', group, rest] = PATH_PARTS.exec(http.path) ?? [];
    const objection = options.checkCaller(http, token);
    if (objection) throw new HttpError(401, objection);
    // A probe's connection is not kept, so that the next probe can reach another replica.
    if (group === PROBE_GROUP) http.res?.setHeader('connection', 'close');
    if (rest !== undefined) throw new HttpError(404, 'not found');
    if (http.method !== 'POST') throw new HttpError(405, 'use POST');
    if (!JSON_TYPE.test(http.headers['content-type'] ?? '')) throw new HttpError(415, 'send application/json');

    // Half of the time may go into waiting for room and for turns. The rest is the rules'.
    const giveUpAt = started + Math.max(milliseconds / 2, MIN_PATIENCE_MILLISECONDS);
    const body = await intake.read(http, giveUpAt);
    return answerer.answer(body, { phase, group, deadline, started, giveUpAt, isAlone: traffic.isQuiet });
  }

  async function respond(phase: Phase, request: Request, response: Response): Promise<void> {
    const milliseconds = timeAllowed(request.url);
    const deadline = new Deadline(milliseconds);
    response.on('close', () => deadline.end());
    const reply = (status: number, body: string, type?: string): void => {
      if (options.isDraining()) response.setHeader('connection', 'close');
      send(response, status, body, type);
    };
    traffic.begin();
    try {
      const answer = await review(phase, request, deadline, milliseconds);
      if (traffic.underWay > 1) await restOfBatch();
      reply(200, answer, 'application/json');
    } catch (error) {
      const { status, message, headers } = asHttpError(error);
      if (status === 500) log.error({ route: phase, stack: framesOf(error) }, 'internal error');
      else logRefusal(phase, status, message);
      response.setHeaders(new Map(Object.entries(headers)));
      reply(status, `${message}\n`);
      metrics.recordRefusal(phase, status);
    } finally {
      traffic.end();
      intake.release(request);
    }
  }

  // The path is split by hand: express would decode the token, and quote it in an error if that failed.
  for (const phase of PHASES) {
    // `app.all` would add a layer for each HTTP method, and every review would pass some twenty of them.
    app.route(new RegExp(`^/${phase}(?:/|$)`)).all((request, response) => respond(phase, request, response));
  }
}

function asHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  return error instanceof UnreadableReviewError
    ? new HttpError(400, error.message)
    : new HttpError(500, 'internal error');
}

/**
 * The time held back from handlers, since the API server rounds its timeout up to a second and the answer must travel.
 */
const MARGIN_MILLISECONDS = 1200;

/** How many milliseconds the handlers get, from the `?timeout=10s` that the API server adds to the URL. */
function timeAllowed(url: string): number {
  const seconds = Number(/[?&]timeout=(\d+(?:\.\d+)?)s(?:&|$)/.exec(url)?.[1]) || DEFAULT_TIMEOUT_SECONDS;
  const milliseconds = Math.min(seconds, 30) * 1000;
  return Math.max(milliseconds - MARGIN_MILLISECONDS, milliseconds / 2);
}
