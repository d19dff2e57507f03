import { InvalidArgumentError, Option, type Command } from 'commander';
import { OVERRIDES_NAME, type Override } from '../../admission/override.js';
import type { Registry } from '../../admission/registry.js';
import { InputError } from '../../base/errors.js';
import { printable, shellWord } from '../../base/text.js';
import { checkAll } from '../../check/check.js';
import type { LiveCluster } from '../../check/live-cluster.js';
import { asJson } from '../../check/json.js';
import { readRepository } from '../../check/repository.js';
import { exitCodeOf, type CheckResults } from '../../check/results.js';
import { asSarif } from '../../check/sarif.js';
import { asText } from '../../check/text.js';
import type { FetchSource } from '../../contract/fetch.js';
import type { Unstructured } from '../../kube/objects.js';
import type { Operation } from '../../kube/request.js';
import { STANDARD_INPUT } from '../../simulate/find-files.js';
import { manifestsIn } from '../../simulate/inputs.js';
import { callerOf } from '../../simulate/request.js';
import { addNecoPolicyFlags, type NecoFlags } from '../compat/neco.js';
import {
  collect,
  configOption,
  DEFAULT_CONFIG_FILE,
  failOnOption,
  homeNamespaceOption,
  namespaceName,
  type ConfigFlag,
} from '../flags.js';
import { loadRegistry } from '../registry.js';
import { shieldReportFromHandlers, terminalLog, wantsColour, write } from '../terminal.js';
import { VERSION } from '../version.js';

type Format = (results: CheckResults, context: { registry: Registry; diff: boolean }) => string;

/** The formats of `--output`. */
const FORMATS = {
  text: (results, { diff }) => asText(results, { diff, colour: wantsColour() }),
  json: (results) => asJson(results),
  sarif: (results, { registry }) => asSarif(results, registry, VERSION),
} satisfies Record<string, Format>;

interface CheckFlags extends NecoFlags {
  config: ConfigFlag;
  output: keyof typeof FORMATS;
  exclude?: string[];
  objects?: string[];
  kubeconfig?: string;
  context?: string;
  online?: boolean;
  namespace?: string;
  usherNamespace?: string;
  operation?: Operation;
  as?: string;
  asGroup?: string[];
  diff?: boolean;
  explain?: boolean;
  failOn: 'denial' | 'warning';
  assumeAbsent?: boolean;
  allowUnknown?: boolean;
  allowEmpty?: boolean;
}

export function define(command: Command): void {
  command
    .argument('<path...>', 'files and folders; - is standard input')
    .addOption(configOption())
    .addOption(new Option('-o, --output <format>', 'how to report').choices(Object.keys(FORMATS)).default('text'))
    .option('--exclude <glob>', 'leave these paths out; may be repeated', collect)
    .option('--objects <path>', 'what the cluster already holds, for lookups; may be repeated', collect)
    .option('--kubeconfig <file>', 'read what the files lack from this cluster; nothing is written')
    .option('--context <name>', "the same, for a context of that kubeconfig or of kubectl's")
    .option('--online', 'let handlers make outbound requests')
    .option(
      '-n, --namespace <name>',
      "for objects that name none (default: the context's, else default)",
      namespaceName,
    )
    .addOption(homeNamespaceOption('--usher-namespace'))
    .option(
      '--operation <operation>',
      'CREATE, UPDATE or DELETE (default: CREATE, or UPDATE for what the cluster holds)',
      operationName,
    )
    .option('--as <user>', 'who asks (default: an ordinary authenticated user)')
    .option('--as-group <group>', 'a group of that user; may be repeated', collect)
    .option('--diff', 'show what the mutators change')
    .option('--explain', 'say why each handler ran or not')
    .addOption(failOnOption())
    .addOption(
      new Option('--assume-absent', 'take whatever the files do not hold not to exist').conflicts([
        'kubeconfig',
        'context',
      ]),
    )
    .option('--allow-unknown', 'do not exit 2 for what only a cluster could tell')
    .option('--allow-empty', 'do not exit 2 if there is no object to check');
  addNecoPolicyFlags(command).action(check);
}

function operationName(text: string): string {
  if (/^(CREATE|UPDATE|DELETE)$/i.test(text)) return text.toUpperCase();
  throw new InvalidArgumentError('Use CREATE, UPDATE or DELETE.');
}

async function check(paths: string[], flags: CheckFlags): Promise<void> {
  const { objects = [], operation, assumeAbsent = false, explain = false, allowUnknown = false } = flags;
  if (paths.includes(STANDARD_INPUT) && objects.includes(STANDARD_INPUT)) {
    throw new InputError('standard input can be read only once; give --objects a file');
  }
  shieldReportFromHandlers();
  const registry = await loadRegistry({ ...flags, namespace: flags.usherNamespace }, { log: terminalLog });
  const { inputs, skipped, errors: inputErrors, ...repository } = await readRepository(paths, flags.exclude);
  const unrendered = repository.unrendered.map((one) => ({ ...one, command: one.command + configArguments(flags) }));
  const supplied = await readRepository(objects);
  const errors = [...inputErrors, ...supplied.errors].map(({ message }) => message);
  if (inputs.length === 0 && inputErrors.length === 0 && !flags.allowEmpty) {
    errors.push(`${paths.join(', ')}: no Kubernetes object found; pass --allow-empty if that is expected`);
  }

  const stored = manifestsIn(supplied.inputs);
  const userInfo = callerOf(flags.as, flags.asGroup);
  const { cluster, namespace: usual } = await clusterOf(flags, manifestsIn(inputs));
  const namespace = flags.namespace ?? usual ?? 'default';
  const fetch = flags.online ? await fetchOf(registry) : undefined;
  const overrides = cluster && (await overridesIn(cluster, registry));
  const options = { stored, assumeAbsent, namespace, operation, userInfo, explain, cluster, fetch, overrides };
  const results = await checkAll(registry, inputs, options);
  const outcome: CheckResults = { results, errors, skipped, unrendered, allowUnknown };

  await write(process.stderr, errors.map((error) => `${printable(error)}\n`).join(''));
  await write(process.stdout, FORMATS[flags.output](outcome, { registry, diff: flags.diff ?? false }));
  // Exit explicitly, since a handler may have left a timer running.
  process.exit(exitCodeOf(outcome, flags.failOn));
}

/** The `--config` flags that a suggested command must repeat, each with a space before it. */
function configArguments({ config }: CheckFlags): string {
  if (config === DEFAULT_CONFIG_FILE) return '';
  return [config]
    .flat()
    .map((file) => ` --config ${shellWord(file)}`)
    .join('');
}

// What the functions below need is imported only if a flag asks for them, so that an offline check starts quickly.

export async function clusterOf(
  flags: Pick<CheckFlags, 'kubeconfig' | 'context'>,
  manifests: Unstructured[],
): Promise<{ cluster?: LiveCluster; namespace?: string }> {
  if (flags.kubeconfig === undefined && flags.context === undefined) return {};
  // An unset variable in a script must not lead to kubectl's current cluster.
  if (flags.kubeconfig === '' || flags.context === '')
    throw new InputError('--kubeconfig or --context is empty; name one');
  const { connectLikeKubectl } = await import('../kubeconfig.js');
  const { openCluster } = await import('../../check/live-cluster.js');
  const { connection, namespace } = await connectLikeKubectl(flags);
  return { cluster: await openCluster(connection, manifests), namespace };
}

/** The cluster's overrides. A user who may not read them gets none, and so the configured modes, which are stricter. */
async function overridesIn(cluster: LiveCluster, { namespace }: Registry): Promise<Override[]> {
  const { overridesWatch, readOverrides } = await import('../../registration/overrides.js');
  const stored = await cluster.get(overridesWatch(namespace), OVERRIDES_NAME, namespace).catch(() => undefined);
  const { overrides } = readOverrides(stored);
  for (const { handler, mode, until } of overrides)
    terminalLog.warn({ until }, `${handler} is overridden to ${mode} in the cluster`);
  return overrides;
}

export async function fetchOf({ outbound, handlers }: Registry): Promise<FetchSource> {
  const { createFetchSource } = await import('../../outbound/client.js');
  return createFetchSource(outbound, handlers);
}
