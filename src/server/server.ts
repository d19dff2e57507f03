import { createServer as createPlainServer, type Server, type ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { SecureContextOptions } from 'node:tls';
import type { Express } from 'express';
import type { Registry } from '../admission/registry.js';
import type { Log } from '../contract/context.js';
import { addAdmissionRoutes, type Hooks } from './admission-routes.js';
import { closeUnusedConnections } from './connections.js';
import { callerCheck, trustedForClients } from './callers.js';
import { checkKeyPair, followCredentials, type Credentials, type CredentialSource } from './credentials.js';
import { createApp, listen, messageClassesFor, send } from './http.js';
import { DEFAULT_MAX_BODY_BYTES } from './limits.js';
import { ServerMetrics } from './metrics.js';
import type { SelfReport } from './probe.js';
import { guardProcess } from './process-guards.js';
import type { ServedRules } from './served-rules.js';
import type { Thread } from './review-supervisor.js';
import { Turns } from './turns.js';
import { Watchdog } from './watchdog.js';

export interface ListenAddress {
  /** Without a host, the server listens on every address. */
  host?: string;
  /** 0 picks a free port. */
  port: number;
}

export interface WebhookServerOptions {
  log: Log;
  credentials: CredentialSource;
  /** Where to listen for HTTPS: reviews and probes. */
  address: ListenAddress;
  /** Where to listen for plain HTTP: metrics and probes. */
  monitoring: ListenAddress[];
  /** False on a replica that only runs controllers. */
  answersReviews: boolean;
  /** While this is true the server drains, and also closes unused connections, so that calls go to other replicas. */
  isSuperseded?: () => boolean;
  maxBodyBytes?: number;
  hooks?: Hooks;
  selfReport?: SelfReport;
}

export interface WebhookServer {
  port: number;
  metricsPort: number | undefined;
  /** Judges by these rules from now on. Throws, and changes nothing, if their metrics cannot be served. */
  serve(rules: ServedRules): void;
  /**
   * Says that the rules may loop, and starts the watchdog. Otherwise it starts at the first large or slow review, since
   * its thread takes memory.
   */
  watchForLoops(): Promise<void>;
  /** Turns unready and asks callers to close their connections, but goes on answering. */
  drain(): void;
  /** Stops listening, and resolves once the calls under way are finished. */
  close(): Promise<void>;
}

/**
 * How long an idle connection stays open. That is longer than the API server's 90 s, so that the API server is always
 * the side that closes: it does not retry a call on a connection that was reset.
 */
const KEEP_ALIVE_MILLISECONDS = 120_000;

/** The longest timeout that a webhook can have. Nothing is worth receiving or finishing after it. */
const LONGEST_CALL_MILLISECONDS = 30_000;

const TIME_LIMITS = {
  requestTimeout: LONGEST_CALL_MILLISECONDS,
  // Look for late requests every second. By default Node does so only every 30 s.
  connectionsCheckingInterval: 1000,
};

/** Opens the HTTPS port and the plain ones, and keeps the certificate and the tokens up to date. */
export async function startServer(firstRules: ServedRules, options: WebhookServerOptions): Promise<WebhookServer> {
  const { log, address, maxBodyBytes = DEFAULT_MAX_BODY_BYTES, hooks = {}, isSuperseded } = options;
  let rules = firstRules;
  const metrics = new ServerMetrics(rules);
  const credentials = await options.credentials();
  checkKeyPair(credentials, 'the certificate');
  metrics.recordCertificate(credentials.cert);
  let checkCaller = callerCheck(credentials);
  let isStopping = false;
  let mayLoop = false;
  const isDraining = (): boolean => isStopping || isSuperseded?.() === true;

  const currentRegistry = (): Registry => rules.registry;
  const startWatchdog = (): void => void watchdog.start();
  const thread: Thread = { turns: new Turns(startWatchdog), suspended: new Set() };
  const watchdog = new Watchdog({ thread, currentRegistry, onStop: (handler) => metrics.recordStop(handler), log });

  const admission = createApp();
  if (options.answersReviews) {
    addAdmissionRoutes(admission, {
      currentRules: () => rules,
      thread,
      onLargeReview: startWatchdog,
      mayLoop: () => mayLoop,
      checkCaller: (request, token) => checkCaller(request, token),
      isDraining,
      maxBodyBytes,
      hooks,
      selfReport: options.selfReport,
      metrics,
      log,
    });
  }
  const monitoring = createApp().get('/metrics', async (_request, response) => {
    send(response, 200, await metrics.render(), metrics.contentType);
  });
  for (const app of [admission, monitoring]) addProbes(app, () => !isDraining() && rules.isReady());

  const https = createServer(
    {
      ...messageClassesFor(admission),
      ...secureContextOf(credentials),
      // A client certificate is asked for here but demanded only by the review routes, so that probes need none.
      requestCert: credentials.clients !== undefined,
      rejectUnauthorized: false,
      keepAliveTimeout: KEEP_ALIVE_MILLISECONDS,
      ...TIME_LIMITS,
      handshakeTimeout: LONGEST_CALL_MILLISECONDS,
    },
    admission,
  );
  for (const event of ['connection', 'secureConnection']) https.on(event, () => thread.turns.noteConnection());
  if (isSuperseded) closeUnusedConnections(https, isSuperseded);
  const plain = options.monitoring.map((where) => ({ server: createPlainServer(TIME_LIMITS, monitoring), ...where }));
  const listeners = [{ server: https, ...address }, ...plain];
  const closers = listeners.map(({ server }) => prepareToClose(server));
  const ports: number[] = [];
  try {
    for (const { server, port, host } of listeners) ports.push(await listen(server, port, host));
  } catch (error) {
    for (const { server } of listeners) server.close();
    thread.turns.close();
    throw error;
  }

  const useCredentials = (next: Credentials): void => {
    https.setSecureContext(secureContextOf(next));
    checkCaller = callerCheck(next);
    metrics.recordCertificate(next.cert);
  };
  const stopFollowing = followCredentials(options.credentials, credentials, useCredentials, log);

  const removeGuards = guardProcess({ thread, currentRegistry, metrics, log });

  return {
    port: ports[0]!,
    metricsPort: ports[1],
    serve(next) {
      metrics.follow(next);
      rules = next;
    },
    watchForLoops() {
      mayLoop = true;
      return watchdog.start();
    },
    drain() {
      isStopping = true;
    },
    async close() {
      for (const close of closers) await close();
      stopFollowing();
      await watchdog.close();
      thread.turns.close();
      removeGuards();
    },
  };
}

function addProbes(app: Express, isReady: () => boolean): void {
  app.get('/healthz', (_request, response) => send(response, 200, 'ok\n'));
  app.get('/readyz', (_request, response) =>
    isReady() ? send(response, 200, 'ok\n') : send(response, 503, 'not ready\n'),
  );
  app.use((_request, response) => send(response, 404, 'not found\n'));
}

function secureContextOf({ cert, key, clients }: Credentials): SecureContextOptions {
  return { cert, key, ca: clients && trustedForClients(clients.ca) };
}

/** Counts a server's calls, and gives a function that closes it. That waits for calls, but not for idle connections. */
function prepareToClose(server: Server): () => Promise<void> {
  let underWay = 0;
  const onDone = (): void => {
    underWay--;
    if (underWay === 0 && !server.listening) server.closeAllConnections();
  };
  server.prependListener('request', (_request, response: ServerResponse) => {
    underWay++;
    response.on('close', onDone);
  });
  return async () => {
    const closed = new Promise((resolve) => server.close(resolve));
    const timer = setTimeout(() => server.closeAllConnections(), underWay > 0 ? LONGEST_CALL_MILLISECONDS : 0);
    await closed;
    clearTimeout(timer);
  };
}
