import { dirname } from 'node:path';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { PHASES } from '../../admission/binding.js';
import type { Registry } from '../../admission/registry.js';
import { keptObjectsOf } from '../../admission/shipped.js';
import { InputError } from '../../base/errors.js';
import { writeYaml } from '../../base/yaml.js';
import { AUDIT_NAME, DEFAULT_NAMESPACE, serviceHost } from '../../config/names.js';
import { suggestionsOf } from '../../config/suggestions.js';
import type { Unstructured } from '../../kube/objects.js';
import { auditedWithWildcards } from '../../manifests/audit-access.js';
import type { IssuerRef } from '../../manifests/cert-manager.js';
import { writeImageContext } from '../../manifests/derived-image.js';
import { kustomizeBase, zarfPackage, type Files } from '../../manifests/folders.js';
import { writeGenerated } from '../../manifests/generated.js';
import { helmChart, RELEASE_NAMESPACE } from '../../manifests/helm.js';
import { installObjects, type Tls } from '../../manifests/install.js';
import { readValues } from '../../manifests/read-values.js';
import { readStaticIdentity } from '../../manifests/static-identity.js';
import { completeValues, PLACEHOLDER_IMAGE, type Values } from '../../manifests/values.js';
import { createStandaloneCredentials } from '../../registration/certificates.js';
import { webhookConfiguration } from '../../registration/webhook-configurations.js';
import { readAuthority, readTokens } from '../../server/credential-files.js';
import { addNecoPolicyFlags, type NecoFlags } from '../compat/neco.js';
import {
  configOption,
  homeNamespaceOption,
  milliseconds,
  tokenFileOption,
  tokenPlaces,
  type ConfigFlag,
} from '../flags.js';
import { checkPodCommands } from '../pod-commands.js';
import { loadRegistry } from '../registry.js';
import { shipConfiguration } from '../ship.js';
import { terminalLog } from '../terminal.js';
import { VERSION } from '../version.js';

interface ManifestsFlags extends NecoFlags {
  config: ConfigFlag;
  namespace?: string;
  audit?: boolean;
  auditInterval: string;
  auditReports?: boolean;
  crds?: boolean;
  image?: string;
  imageContext?: string;
  env?: Record<string, string>;
  values?: string;
  tls: Tls['mode'];
  issuer?: IssuerRef;
  certDir?: string;
  kustomize?: string;
  helm?: string;
  zarf?: string;
  url?: string;
  caFile?: string;
  tokenFile?: string;
}

const FOLDERS = ['kustomize', 'helm', 'zarf'];

export function define(command: Command): void {
  const folderOption = (name: string, what: string): Option =>
    new Option(`--${name} <folder>`, `write ${what} there`).conflicts(FOLDERS.filter((other) => other !== name));
  command
    .addOption(configOption())
    .addOption(homeNamespaceOption())
    .option('--image <image>', "usher's image, as you have pushed it", imageName)
    .option(
      '--image-context <folder>',
      'ship the configuration in an image, not a ConfigMap; write its Dockerfile there',
    )
    .option('--env <name=value>', "a variable for usher's Pods; may be repeated", variable)
    .option('--values <file>', 'replicas, resources, volumes, tolerations and other settings of the Pods')
    .addOption(
      new Option('--tls <mode>', 'where the certificate comes from')
        .choices(['self-managed', 'cert-manager', 'static'])
        .default('self-managed'),
    )
    .option(
      '--issuer <kind/name>',
      'with --tls cert-manager: an issuer of yours, such as ClusterIssuer/corp',
      issuerRef,
    )
    .option('--cert-dir <folder>', 'with --tls static: a folder that "usher certs" made')
    .option('--audit', 'add "usher audit" as a Deployment of its own, which only reads')
    .addOption(
      new Option('--audit-interval <time>', 'the time between audits')
        .argParser(interval)
        .default('10m')
        .implies({ audit: true }),
    )
    .addOption(new Option('--audit-reports', 'let the audit write PolicyReports').implies({ audit: true }))
    .addOption(
      new Option('--crds', 'print only the CRDs, which the install leaves out').conflicts([...FOLDERS, 'imageContext']),
    )
    .addOption(folderOption('kustomize', 'a Kustomize base'))
    .addOption(folderOption('helm', 'a Helm chart'))
    .addOption(folderOption('zarf', 'a Zarf package'))
    .optionsGroup('For a server outside the cluster:')
    .addOption(
      new Option('--url <url>', 'where the API server reaches it; prints only CRDs and webhook configurations')
        .argParser(webhookUrl)
        .conflicts([...FOLDERS, 'image', 'imageContext', 'values', 'tls', 'audit']),
    )
    .option('--ca-file <file>', 'the authority of its certificate, as PEM')
    .addOption(tokenFileOption());
  addNecoPolicyFlags(command).action(printManifests);
}

/** The largest object for client-side apply, which copies its JSON, with more escapes, into an annotation of 256 KiB. */
const CLIENT_SIDE_APPLY_BYTES = 220 * 1024;

const warn = (message: string): void => console.error(`warning: ${message}`);

function print(objects: object[]): void {
  process.stdout.write(writeYaml(objects));
}

async function write(folder: string, files: Files): Promise<void> {
  for (const warning of await writeGenerated(folder, files)) warn(warning);
}

async function printManifests(flags: ManifestsFlags): Promise<void> {
  refuseStrayFlags(flags);
  if (flags.crds || flags.url) {
    const registry = await loadRegistry(flags, { env: { ...process.env, ...flags.env }, log: terminalLog });
    const configurations = flags.crds ? [] : await configurationsForUrl(registry, flags);
    print([...keptObjectsOf(registry), ...configurations]);
    return;
  }

  const chosen = await chosenValues(flags);
  const home = flags.helm ? RELEASE_NAMESPACE : flags.namespace;
  const { shipment, registry } = await shipConfiguration({ ...flags, namespace: home }, chosen.env);
  const { namespace } = registry;
  const values = completeValues(chosen, suggestionsOf(registry));
  const tls = await readOrMakeTls(flags, namespace);
  const auditInterval = flags.audit ? flags.auditInterval : undefined;
  const install = (these: Values): Unstructured[] =>
    installObjects({
      registry,
      shipment,
      isInImage: flags.imageContext !== undefined,
      values: these,
      tls,
      auditInterval,
      auditWritesReports: flags.auditReports,
    });
  const crds = keptObjectsOf(registry);
  const objects = install(values);
  checkPodCommands(objects, namespace);
  if (flags.imageContext !== undefined) (await writeImageContext(flags.imageContext, shipment)).forEach(warn);

  if (flags.helm) {
    await write(flags.helm, helmChart(install, crds, values, VERSION));
    if (flags.namespace) warn(`a chart takes its release's namespace; pass --namespace ${flags.namespace} to helm`);
  } else if (flags.zarf) {
    const about = { namespace, image: values.image, version: VERSION };
    await write(flags.zarf, zarfPackage(objects, crds, about));
  } else {
    if (flags.kustomize) await write(flags.kustomize, kustomizeBase(objects, crds));
    else print(objects);
    if (namespace !== DEFAULT_NAMESPACE) {
      warn(
        `the output has no Namespace; unless ${namespace} exists, run "kubectl create namespace ${namespace}" first`,
      );
    }
    if (crds.length > 0) warn('the CRDs ship apart; apply what "usher manifests --crds" prints first');
    const isLarge = objects.some((object) => Buffer.byteLength(JSON.stringify(object)) > CLIENT_SIDE_APPLY_BYTES);
    if (isLarge) warn('the ConfigMap is large; use "kubectl apply --server-side"');
  }
  for (const handler of flags.audit ? auditedWithWildcards(registry) : []) {
    warn(`${handler} matches *, which no generated role covers; let the ServiceAccount ${AUDIT_NAME} list those kinds`);
  }
  if (values.image === PLACEHOLDER_IMAGE) {
    warn(`the image ${PLACEHOLDER_IMAGE} is a placeholder; build and push your own, and pass it with --image`);
  }
}

function refuseStrayFlags({ url, caFile, tls, issuer, certDir, helm }: ManifestsFlags): void {
  if (url && !caFile) throw new InputError('--url: needs --ca-file, the authority of the certificate');
  if (caFile && !url) throw new InputError('--ca-file: is for a server outside the cluster; add --url');
  if (issuer && tls !== 'cert-manager') throw new InputError('--issuer: needs --tls cert-manager');
  if (certDir && tls !== 'static') throw new InputError('--cert-dir: needs --tls static');
  if (helm && tls === 'static') {
    throw new InputError('--tls static: would put a private key into the chart; choose another mode');
  }
}

async function configurationsForUrl(registry: Registry, flags: ManifestsFlags): Promise<object[]> {
  const { url = '', caFile = '' } = flags;
  const ca = await readAuthority(caFile);
  const [token = ''] = await readTokens(tokenPlaces(flags.tokenFile), dirname(caFile));
  return PHASES.map((phase) => webhookConfiguration(registry, phase, { address: { url }, ca, token }));
}

async function chosenValues(flags: ManifestsFlags): Promise<Partial<Values> & Pick<Values, 'env'>> {
  const file = flags.values === undefined ? {} : await readValues(flags.values);
  const env = { ...file.env, ...flags.env };
  if ('USHER_NAMESPACE' in env) throw new InputError('USHER_NAMESPACE: the install sets it; pass --namespace instead');
  for (const name of Object.keys(process.env)) {
    if (/^USHER_MODE_|_PERMISSIVE$/.test(name) && !(name in env)) {
      warn(`${name} is set in this shell, which the Pods will not see; pass it with --env`);
    }
  }
  return { ...file, image: flags.image ?? file.image, env };
}

/** Settles where the certificate comes from. For a static install it reads one, or makes a new key and token. */
async function readOrMakeTls(
  { tls: mode, issuer, certDir, tokenFile }: ManifestsFlags,
  namespace: string,
): Promise<Tls> {
  if (mode !== 'static') return { mode, issuer };
  const host = serviceHost(namespace);
  if (certDir !== undefined) return { mode, identity: await readStaticIdentity(certDir, tokenPlaces(tokenFile), host) };
  warn(
    'this output has a new certificate and token, so applying it over a running install drops calls; ' +
      `to keep them, run "usher certs DIR --host ${host}" and pass --cert-dir DIR`,
  );
  return { mode, identity: await createStandaloneCredentials([host], 365) };
}

function webhookUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'https:' && !url.username && !url.password && !/[?#]/.test(text)) return url.href;
  throw new InvalidArgumentError('Use an https:// address with no user, query or fragment.');
}

function imageName(text: string): string {
  if (/^\S+$/.test(text) && !text.includes('://')) return text;
  throw new InvalidArgumentError('Use a name such as registry.example.com/usher:1.0.');
}

/** Checks an interval as `usher audit` would, and keeps it as text for that command's line. */
function interval(text: string): string {
  milliseconds(text);
  return text;
}

function variable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = ''] = /^([A-Za-z_][-.\w]*)=(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('Use NAME=value.');
  return { ...earlier, [name]: value };
}

function issuerRef(text: string): IssuerRef {
  const [, kind, group, name] = /^([A-Z]\w*)(?:\.([-a-z0-9.]+))?\/([-a-z0-9.]+)$/.exec(text) ?? [];
  if (kind && name) return { kind, name, group };
  throw new InvalidArgumentError('Use Issuer/name, ClusterIssuer/name or, for an external issuer, Kind.group/name.');
}
