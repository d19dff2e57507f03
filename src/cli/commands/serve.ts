import { Option, type Command } from 'commander';
import type { ReplicaOptions, RunningServer } from '../../app/replica.js';
import { InputError } from '../../base/errors.js';
import type { ApiClient } from '../../cluster/client.js';
import { ROLES, type ReplicaRole } from '../../cluster/roles.js';
import { TEMPLATE_HASH_VARIABLE } from '../../config/names.js';
import { hashOfConfiguration } from '../../config/hash.js';
import type { ConfigInput } from '../../config/read.js';
import { SourceFiles } from '../../config/source-files.js';
import type { Log } from '../../contract/context.js';
import type { Handler } from '../../contract/handler.js';
import type { Hooks } from '../../server/admission-routes.js';
import { credentialsFromFiles, keyPairFilesIn, type CallerCheckFiles } from '../../server/credential-files.js';
import { DEFAULT_MAX_BODY_BYTES } from '../../server/limits.js';
import { addCmmcFlags } from '../compat/cmmc.js';
import { addNecoFlags, applyNecoPorts, type NecoFlags } from '../compat/neco.js';
import { peprKeyPairFiles, peprRole } from '../compat/pepr.js';
import {
  collect,
  configOption,
  homeNamespaceOption,
  logLevelOption,
  portNumber,
  tokenFileOption,
  tokenPlaces,
  wholeNumber,
  type ConfigFlag,
} from '../flags.js';
import { tuneHeap } from '../heap.js';
import { stopSignal } from '../signals.js';

interface ServeFlags extends NecoFlags, CallerCheckFiles {
  config: ConfigFlag;
  namespace?: string;
  host?: string;
  port: number;
  metricsPort: number;
  certDir?: string;
  certSecret?: string;
  rotationSeconds?: number;
  tokenFile?: string;
  kubeconfig?: string;
  role?: ReplicaRole;
  maxBodyBytes: number;
  drainSeconds: number;
  logLevel: string;
}

/** The flags, and what only a program that embeds usher can give. */
export interface StartOptions extends Partial<Omit<ServeFlags, 'config'>> {
  config?: ConfigInput;
  handlers?: Handler[];
  hooks?: Hooks;
}

export function define(command: Command): void {
  command
    .addOption(configOption())
    .addOption(homeNamespaceOption())
    .option('--host <address>', 'where to listen (default: every address in a Pod, else 127.0.0.1)')
    .option('--port <port>', 'HTTPS: reviews and probes', portNumber, 8443)
    .option('--metrics-port <port>', 'plain HTTP: metrics and probes', portNumber, 8080)
    .option('--cert-dir <folder>', 'holds tls.crt and tls.key (default: usher fills its Secret and registers itself)')
    .addOption(tokenFileOption())
    .addOption(
      new Option('--cert-secret <name>', "take certificates from this Secret, such as cert-manager's").conflicts(
        'certDir',
      ),
    )
    .addOption(
      new Option('--rotation-seconds <seconds>', 'the time between the steps of a rotation (default: 120)')
        .argParser(wholeNumber(1, 86_400))
        .conflicts('certDir'),
    )
    .option('--bearer-token-file <file>', 'also require this bearer token of callers')
    .option('--client-ca-file <file>', 'also require a client certificate from this authority')
    .option('--client-name <name>', 'a common name that the client certificate may have; may be repeated', collect)
    .option('--kubeconfig <file>', "the cluster to use (default: the Pod's own, else none)")
    .addOption(
      new Option(
        '--role <role>',
        'what this replica runs (default: both; controllers if PEPR_WATCH_MODE=true)',
      ).choices(ROLES),
    )
    .option('--max-body-bytes <bytes>', 'the largest review', wholeNumber(1, 256 * 1024 * 1024), DEFAULT_MAX_BODY_BYTES)
    .option('--drain-seconds <seconds>', 'how long to go on answering after SIGTERM', wholeNumber(0, 3600), 5)
    .addOption(logLevelOption());
  addCmmcFlags(addNecoFlags(command)).hook('preAction', applyNecoPorts).action(serve);
}

const inPod = Boolean(process.env.KUBERNETES_SERVICE_HOST);

async function serve(flags: ServeFlags): Promise<never> {
  const { createLog } = await import('../../server/log.js');
  const log = createLog(flags.logLevel);
  const server = await startServing(flags, log);
  tuneHeap();
  const stopping = stopSignal();
  log.info({ port: server.port, metricsPort: server.metricsPort }, 'listening');
  const signal = await stopping;
  log.info({ signal }, 'draining');
  await server.close(signal === 'SIGTERM' ? flags.drainSeconds : 0);
  // Exit explicitly, since a handler may have left a timer or a socket open.
  process.exit(0);
}

/** Starts a replica. The command and the package's `serve` both come here, so their options mean the same. */
export async function startServing(options: StartOptions, log: Log): Promise<RunningServer> {
  // The server is imported only here, so that --help does not wait for it.
  const [{ loadRegistry }, { startReplica }] = await Promise.all([
    import('../registry.js'),
    import('../../app/replica.js'),
  ]);
  const { config = { version: 1, handlers: {} }, handlers, port = 8443, metricsPort = 8080 } = options;
  const sourceFiles = new SourceFiles();
  const registry = await loadRegistry({ ...options, config }, { log, handlers, sourceFiles });
  if (registry.handlers.length === 0) {
    const source = typeof config === 'string' || Array.isArray(config) ? [config].flat().join(', ') : 'config';
    throw new InputError(`${source}: handlers: is empty, so every request would be allowed; list at least one`);
  }
  for (const { handler, mode, modeSource } of registry.handlers) {
    log.info({ handler: handler.name, mode, setBy: modeSource }, 'handler configured');
  }

  const host = options.host ?? (inPod ? undefined : '127.0.0.1');
  const { webhookAddr = { port }, metricsAddr = { port: metricsPort }, healthProbeAddr } = options;
  const monitoring = healthProbeAddr ? [metricsAddr, healthProbeAddr] : [metricsAddr];
  const inlineConfig = typeof config === 'object' && !Array.isArray(config) ? config : undefined;
  const client = await clientFor(options.kubeconfig);
  return startReplica(registry, {
    client,
    log,
    role: options.role ?? peprRole(process.env) ?? 'both',
    credentials: chooseCredentials(options, client),
    callerChecks: options,
    templateHash: process.env[TEMPLATE_HASH_VARIABLE],
    configurationHash: await hashOfConfiguration(registry, sourceFiles, inlineConfig),
    address: { host, ...webhookAddr },
    monitoring: monitoring.map((address) => ({ host, ...address })),
    maxBodyBytes: options.maxBodyBytes,
    hooks: options.hooks,
  });
}

/** Uses the certificate that is named. With none but with a cluster, usher fills its Secret and registers itself. */
function chooseCredentials(
  { certDir, tokenFile, certSecret, rotationSeconds }: StartOptions,
  client: ApiClient | undefined,
): ReplicaOptions['credentials'] {
  const token = tokenPlaces(tokenFile);
  const named = certDir ? keyPairFilesIn(certDir) : peprKeyPairFiles(process.env);
  if (client && !named && certDir === undefined) {
    if (token.file === undefined && token.variable === undefined) return { client, certSecret, rotationSeconds };
    throw new InputError('no certificate, but a token: pass --cert-dir too, or neither to have usher make both');
  }
  const { certFile, keyFile } = named ?? {};
  if (!certFile || !keyFile) {
    throw new InputError(
      'no certificate: pass --cert-dir, a folder with tls.crt and tls.key; "usher certs DIR" makes one',
    );
  }
  return credentialsFromFiles({ certFile, keyFile }, token);
}

async function clientFor(kubeconfig: string | undefined): Promise<ApiClient | undefined> {
  if (kubeconfig === undefined && !inPod) return undefined;
  const { ApiClient } = await import('../../cluster/client.js');
  const { connect } = await import('../../cluster/connection.js');
  return new ApiClient(await connect(kubeconfig));
}
