import { Option, type Command } from 'commander';
import type { Registry } from '../../admission/registry.js';
import { audit, type AuditOptions } from '../../audit/audit.js';
import { asHtml } from '../../audit/page/page.js';
import { asJson } from '../../audit/json.js';
import { asPolicyReports } from '../../audit/policy-report.js';
import { exitCodeOf, type AuditResults } from '../../audit/results.js';
import { requireHandlers } from '../../audit/selection.js';
import { asTable } from '../../audit/table.js';
import { InputError } from '../../base/errors.js';
import { printable } from '../../base/text.js';
import { ApiClient } from '../../cluster/client.js';
import { silentLog } from '../../contract/context.js';
import { installedNamespace } from '../../registration/ownership.js';
import { addNecoPolicyFlags, type NecoFlags } from '../compat/neco.js';
import {
  configOption,
  failOnOption,
  homeNamespaceOption,
  milliseconds,
  namespaceName,
  portNumber,
  type ConfigFlag,
} from '../flags.js';
import { tuneHeap } from '../heap.js';
import { addKubectlFlags, connectLikeKubectl, type KubectlFlags } from '../kubeconfig.js';
import { loadRegistry } from '../registry.js';
import { stopSignal } from '../signals.js';
import { shieldReportFromHandlers, terminalLog, wantsColour, write } from '../terminal.js';

/** The formats of `--output`. */
const FORMATS = {
  table: (results: AuditResults): string => asTable(results, wantsColour()),
  json: asJson,
  policyreport: asPolicyReports,
  html: asHtml,
};

interface AuditFlags extends NecoFlags, KubectlFlags {
  config: ConfigFlag;
  output: keyof typeof FORMATS;
  namespace?: string;
  allNamespaces?: boolean;
  usherNamespace?: string;
  handler?: string[];
  writeReports?: boolean;
  failOn: 'denial' | 'warning';
  /** The time between audits, in milliseconds. */
  interval?: number;
  host?: string;
  metricsPort: number;
}

export function define(command: Command): void {
  const usherNamespace = homeNamespaceOption('--usher-namespace');
  usherNamespace.description = 'the namespace that usher runs in (default: what its webhook configurations tell)';
  command.addOption(configOption());
  addKubectlFlags(command)
    .option(
      '-n, --namespace <name>',
      "only this namespace (default: the context's if it names one, else all)",
      namespaceName,
    )
    .option('-A, --all-namespaces', 'the whole cluster, whatever the context or --namespace says')
    .option('--handler <name>', 'only this handler; repeat it, or separate names with commas', addNames)
    .addOption(usherNamespace)
    .addOption(new Option('-o, --output <format>', 'how to report').choices(Object.keys(FORMATS)).default('table'))
    .addOption(failOnOption())
    .option('--write-reports', 'also write PolicyReports to the cluster, and remove stale ones')
    .addOption(
      new Option('--interval <time>', 'keep running: audit again after 30s, 10m or 1h, and serve gauges')
        .argParser(milliseconds)
        .conflicts(['output', 'failOn']),
    )
    .option('--host <address>', 'where to serve the gauges (default: every address in a Pod, else 127.0.0.1)')
    .option('--metrics-port <port>', 'plain HTTP: gauges and probes', portNumber, 8080);
  addNecoPolicyFlags(command).action(async (flags: AuditFlags) => {
    if (!flags.interval && (flags.host !== undefined || command.getOptionValueSource('metricsPort') === 'cli')) {
      command.error('error: --host and --metrics-port serve nothing without --interval; add it');
    }
    await runAudit(flags);
  });
}

function addNames(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',').map((name) => name.trim())];
}

/** What to audit, and whether to write the results back. */
type AuditTarget = Pick<AuditOptions, 'connection' | 'namespace' | 'handlers' | 'writesReports'>;

const PROGRESS_MILLISECONDS = 100;
const CLEAR_LINE = '\r\x1b[K';

async function runAudit(flags: AuditFlags): Promise<never> {
  shieldReportFromHandlers();
  tuneHeap();
  const load = (namespace?: string): Promise<Registry> => loadRegistry({ ...flags, namespace }, { log: terminalLog });
  let registry = await load(flags.usherNamespace);
  if (registry.handlers.length === 0) {
    throw new InputError(
      `${[flags.config].flat().join(', ')}: handlers: is empty, so there is nothing to audit; list at least one`,
    );
  }
  requireHandlers(registry, flags.handler);
  const { connection, namespace: usual } = await connectLikeKubectl(flags);
  const home = flags.usherNamespace ?? (await installedNamespace(new ApiClient(connection)));
  if (home !== undefined && home !== registry.namespace) registry = await load(home);
  const namespace = flags.allNamespaces ? undefined : (flags.namespace ?? usual);
  const where = { connection, namespace, handlers: flags.handler, writesReports: flags.writeReports };
  const exitCode = flags.interval
    ? await auditRepeatedly(registry, where, flags.interval, flags)
    : await auditOnce(registry, where, flags);
  // Exit explicitly, since a handler may have left a timer running.
  process.exit(exitCode);
}

async function auditOnce(registry: Registry, where: AuditTarget, { output, failOn }: AuditFlags): Promise<number> {
  const { stderr, stdout } = process;
  const showsProgress = stderr.isTTY && process.env.TERM !== 'dumb';
  let shownAt = -Infinity;
  const onProgress: AuditOptions['onProgress'] = ({ resource, position, lists, objects }) => {
    if (!showsProgress || performance.now() - shownAt < PROGRESS_MILLISECONDS) return;
    shownAt = performance.now();
    const line = printable(`${objects} objects read; listing ${resource} (${position} of ${lists})`);
    // Cut the line to the terminal's width, since a line that wraps cannot be cleared.
    stderr.write(CLEAR_LINE + line.slice(0, (stderr.columns || 80) - 1));
  };
  const results = await audit(registry, { ...where, log: silentLog, onProgress }).finally(() => {
    if (showsProgress) stderr.write(CLEAR_LINE);
  });
  await write(stdout, FORMATS[output](results));
  await write(stderr, results.errors.map((error) => `${printable(error)}\n`).join(''));
  return exitCodeOf(results, failOn);
}

async function auditRepeatedly(
  registry: Registry,
  where: AuditTarget,
  interval: number,
  flags: AuditFlags,
): Promise<number> {
  // Imported only here, so that a single audit does not load a web server.
  const [{ monitor }, { createLog }] = await Promise.all([
    import('../../audit/monitor.js'),
    import('../../server/log.js'),
  ]);
  const log = createLog('info');
  const stopping = new AbortController();
  const { signal } = stopping;
  const host = flags.host ?? (process.env.KUBERNETES_SERVICE_HOST ? undefined : '127.0.0.1');
  const run = (): Promise<AuditResults> => audit(registry, { ...where, log, signal });
  // A signal ends the command at once, since an audit under way has nothing to finish or to save.
  await Promise.race([
    stopSignal(),
    monitor(run, { milliseconds: interval, host, port: flags.metricsPort, log, signal }),
  ]);
  stopping.abort();
  return 0;
}
