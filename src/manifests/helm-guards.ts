// The chart's template that looks at the cluster, to make an install or an upgrade safe. `helm template` sees no
// cluster, and renders none of it.
import { PHASES } from '../admission/binding.js';
import { ANNOTATIONS, NAME, STAND_IN_NAME } from '../config/names.js';
import { apiVersionOf } from '../kube/resource.js';
import { CONFIGURATION_KINDS } from '../registration/webhook-configurations.js';
import { CONFIG_VOLUME } from './deployment.js';

/** `configMap` names the ConfigMap that the chart holds, if it holds one. */
export function guardsTemplate(configMap: string = ''): string {
  const configurations = PHASES.map((phase) => CONFIGURATION_KINDS[phase]).map((kind) => {
    const apiVersion = apiVersionOf(kind);
    return [
      `{{- with lookup "${apiVersion}" "${kind.kind}" "" "${NAME}" }}`,
      REFUSE_SECOND_INSTALL,
      standIn(apiVersion, kind.kind),
      '{{- end }}',
    ].join('\n');
  });
  return `${[...configurations, mountedConfigMaps(configMap)].join('\n')}\n`;
}

/** Helm's own check of ownership would do, but `--take-ownership` skips it, and its message does not say what is wrong. */
const REFUSE_SECOND_INSTALL = `{{- $owner := dig "metadata" "annotations" "${ANNOTATIONS.owner}" "" . }}
{{- range .webhooks }}
{{- $owner = $owner | default (dig "clientConfig" "service" "namespace" "" .) }}
{{- end }}
{{- if and $owner (ne $owner $.Release.Namespace) }}
{{- fail (printf "usher is installed in the namespace %s, and a cluster holds only one install; upgrade or remove that one" $owner) }}
{{- end }}`;

/**
 * A copy of the live configuration, made before an upgrade; see `registration/stand-in.ts`. It is a hook, so that no
 * rollback brings old entries back. The original owns it, so that the emergency switch deletes both. The second hook
 * deletes one that is left at an uninstall.
 *
 * usher 0.1.0 neither labels nor claims its configurations, and deletes no stand-in. A copy of its entries fails open,
 * so that one which is left after a failed upgrade cannot lock the cluster once its token is stale.
 */
function standIn(apiVersion: string, kind: string): string {
  return `{{- if and .webhooks $.Release.IsUpgrade }}
{{- if not (and (dig "metadata" "annotations" "${ANNOTATIONS.owner}" "" .) (dig "metadata" "labels" "app.kubernetes.io/component" "" .)) }}
{{- range .webhooks }}{{ $_ := set . "failurePolicy" "Ignore" }}{{ end }}
{{- end }}
---
apiVersion: ${apiVersion}
kind: ${kind}
metadata:
  name: ${STAND_IN_NAME}
  labels: { app.kubernetes.io/name: ${NAME} }
  annotations:
    helm.sh/hook: pre-upgrade
    admissions.enforcer/disabled: 'true'
    ${ANNOTATIONS.upgrade}: {{ quote $.Release.Revision }}
  ownerReferences:
    - { apiVersion: ${apiVersion}, kind: ${kind}, name: ${NAME}, uid: {{ quote .metadata.uid }} }
webhooks: {{ toJson .webhooks }}
{{- end }}
{{- if $.Release.IsUpgrade }}
---
apiVersion: ${apiVersion}
kind: ${kind}
metadata:
  name: ${STAND_IN_NAME}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}`;
}

/**
 * Keeps the release's older ConfigMaps in the release for as long as Pods need them, or an upgrade would delete them
 * before the new Pods are ready. The next upgrade or the uninstall removes them.
 */
function mountedConfigMaps(current: string): string {
  return `{{- $mounted := dict }}
{{- range $kind := list "Deployment" "ReplicaSet" }}
{{- range (lookup "apps/v1" $kind $.Release.Namespace "").items }}
{{- if .spec.replicas }}
{{- range .spec.template.spec.volumes }}
{{- if and (eq .name "${CONFIG_VOLUME}") .configMap }}{{ $_ := set $mounted .configMap.name true }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $_ := omit $mounted "${current}" }}
{{- $live := lookup "v1" "ConfigMap" $.Release.Namespace $name }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $.Release.Name }}
---
{{ omit $live "metadata" | merge (dict "metadata" (pick $live.metadata "name" "namespace" "labels")) | toYaml }}
{{- end }}
{{- end }}`;
}
