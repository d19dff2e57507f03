import type { Permission } from '../contract/install.js';
import type { Unstructured } from '../kube/objects.js';
import { PHASES } from '../admission/binding.js';
import type { Registry } from '../admission/registry.js';
import { manifestsOf } from '../admission/shipped.js';
import { InputError } from '../base/errors.js';
import { ADD_ONS } from './add-ons.js';
import { auditPermissionsOf, REPORT_PERMISSION } from './audit-access.js';
import { certManagerObjects, type IssuerRef } from './cert-manager.js';
import {
  auditObjects,
  CONFIG_FOLDER,
  CONFIG_VOLUME,
  serverObjects,
  TLS_FOLDER,
  TLS_VOLUME,
  unlessEmpty,
  type PodFiles,
} from './deployment.js';
import { folderInImage } from './derived-image.js';
import { encodeKeyring, type Identity } from '../registration/keyring.js';
import { AUDIT_NAME, DEFAULT_NAMESPACE, ISSUED_SECRET, LABELS, NAME } from '../config/names.js';
import { accessFor } from './rbac.js';
import { overridePermissions } from '../registration/overrides.js';
import { completeConfiguration } from '../registration/registrar.js';
import { rolloutPermissions } from '../registration/rollout.js';
import { selfManagementPermissions } from '../registration/self-management.js';
import { configMapOf, type Shipment } from './shipment.js';
import { suggestionsOf } from '../config/suggestions.js';
import type { Values } from './values.js';
import { emptyConfiguration } from '../registration/webhook-configurations.js';

/** Where the certificate comes from. Unless it is `static`, usher fills its Secret and registers itself. */
export type Tls =
  { mode: 'self-managed' } | { mode: 'cert-manager'; issuer?: IssuerRef } | { mode: 'static'; identity: Identity };

export interface Install {
  registry: Registry;
  shipment: Shipment;
  /** Whether the shipment travels in the image, and not in a ConfigMap. */
  isInImage: boolean;
  values: Values;
  tls: Tls;
  /** The time between audits. If it is set, the install includes `usher audit`. */
  auditInterval?: string;
  /** Whether that audit writes PolicyReports. */
  auditWritesReports?: boolean;
}

/** Everything but the CRDs, in an order that is safe to apply. */
export function installObjects({
  registry,
  shipment,
  isInImage,
  values,
  tls,
  auditInterval,
  auditWritesReports,
}: Install): Unstructured[] {
  const { namespace } = registry;
  const configMap = isInImage ? undefined : configMapOf(shipment, namespace);
  const files: PodFiles = configMap
    ? {
        configFolder: CONFIG_FOLDER,
        mounts: [{ name: CONFIG_VOLUME, mountPath: CONFIG_FOLDER, source: { configMap: configMap.volume } }],
      }
    : { configFolder: folderInImage(shipment), mounts: [] };
  const { podPermissions = [] } = suggestionsOf(registry);
  const access = (name: string, permissions: Permission[]): Unstructured[] =>
    accessFor(
      withoutWildcards([...permissions, ...podPermissions.map((one) => ({ ...one, namespace }))]),
      namespace,
      name,
      unlessEmpty(values.serviceAccount.annotations),
    );
  const auditPermissions = [...auditPermissionsOf(registry), ...(auditWritesReports ? [REPORT_PERMISSION] : [])];
  const auditFlags = [`--interval=${auditInterval}`, ...(auditWritesReports ? ['--write-reports'] : [])];
  const audit = auditInterval
    ? [...access(AUDIT_NAME, auditPermissions), ...auditObjects(namespace, values, files, auditFlags)]
    : [];
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: NAME, namespace, labels: LABELS } };
  const base = (permissions: Permission[]): Unstructured[] => [
    ...namespaceObjects(namespace, values),
    ...access(NAME, [
      ...registry.permissions,
      ...permissions,
      ...rolloutPermissions(namespace),
      ...overridePermissions(namespace),
    ]),
    ...manifestsOf(registry),
    ...(configMap ? [configMap.object] : []),
    ...ADD_ONS.filter((addOn) => addOn.isWanted(values)).map((addOn) => addOn.make(namespace, values)),
  ];

  if (tls.mode === 'static') {
    // Register the first token. During a rotation by hand the file holds several.
    const trust = { ca: tls.identity.ca, token: tls.identity.token.split('\n')[0]! };
    const mounts = [
      ...files.mounts,
      { name: TLS_VOLUME, mountPath: TLS_FOLDER, source: { secret: { secretName: NAME } } },
    ];
    return [
      ...base([]),
      { ...secret, data: encodeKeyring({ current: tls.identity }) },
      ...serverObjects(namespace, values, { ...files, mounts }, [`--cert-dir=${TLS_FOLDER}`]),
      ...audit,
      // The webhook configurations come last: they are closed, and could block the objects above.
      ...PHASES.map((phase) => ({ ...completeConfiguration(registry, phase, trust) })),
    ];
  }

  const issuedSecret = tls.mode === 'cert-manager' ? ISSUED_SECRET : undefined;
  return [
    // The webhook configurations come first, so that an uninstall stops the calls before it stops the server.
    ...PHASES.map((phase) => ({ ...emptyConfiguration(phase) })),
    ...base(selfManagementPermissions(namespace, issuedSecret)),
    secret,
    ...(tls.mode === 'cert-manager' ? certManagerObjects(namespace, tls.issuer) : []),
    ...serverObjects(namespace, values, files, issuedSecret ? [`--cert-secret=${issuedSecret}`] : []),
    ...audit,
  ];
}

const RESTRICTED_VOLUMES = [
  ...['configMap', 'csi', 'downwardAPI', 'emptyDir', 'ephemeral'],
  ...['persistentVolumeClaim', 'projected', 'secret'],
];

function namespaceObjects(name: string, { hostNetwork, volumes }: Values): Unstructured[] {
  // Only usher-system is printed. Any other namespace may hold the user's things, which our label could block and an
  // uninstall would delete.
  if (name !== DEFAULT_NAMESPACE) return [];
  const isRestricted = !hostNetwork && volumes.every((volume) => RESTRICTED_VOLUMES.some((type) => type in volume));
  const labels = { ...LABELS, 'pod-security.kubernetes.io/enforce': isRestricted ? 'restricted' : 'privileged' };
  return [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } }];
}

function withoutWildcards(permissions: Permission[]): Permission[] {
  const wild = permissions.find(({ apiGroups, resources, verbs }) =>
    [...apiGroups, ...resources, ...verbs].some((word) => word.includes('*')),
  );
  if (!wild) return permissions;
  throw new InputError(
    `a handler asks for the permission ${JSON.stringify(wild)}; name its groups, resources and verbs in place of *`,
  );
}
