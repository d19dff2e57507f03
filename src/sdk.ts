// All that a handler may import, built-in or custom. It pulls in neither the server nor any command.
// docs/reference/handler-api.md describes each name, and a test holds the two together.

// Handlers and rules
export { defineHandler, OptionError } from './contract/handler.js';
export type { Behaviour, Handler, JsonSchema } from './contract/handler.js';
export { defineRule } from './contract/rule.js';
export type { LiveRules, Rule } from './contract/rule.js';
export { idleMatchesOf } from './config/idle-rules.js';
export type { Manifest, Manifests, Site } from './contract/site.js';
export type { InstallSuggestions, Permission } from './contract/install.js';

// What a rule is given, and what it returns
export type { Context, Log } from './contract/context.js';
export type { AdmissionRequest, Operation, UserInfo } from './kube/request.js';
export { workloadRequestOf } from './kube/workloads.js';
export type { CheckInfo, Finding, Findings, Severity } from './contract/finding.js';

// Kinds and objects
export { kinds } from './kube/kinds.js';
export { apiVersionOf, defineKind, resourceName, usualPlural } from './kube/resource.js';
export type { Kind, Match, Resource } from './kube/resource.js';
export { annotationOf, labelOf } from './kube/objects.js';
export type { KubeObject, Unstructured } from './kube/objects.js';
export { containersOf } from './kube/containers.js';
export type { Container, ContainerEntry, Pod, PodSpec } from './kube/containers.js';
export type { Scale } from './kube/subresources.js';
export { matchesImage, mayMatchImage, parseImage, parseImagePattern } from './kube/images.js';
export type { ImageName } from './kube/images.js';
export { schemaOf } from './kube/kind-schema.js';
export type { KindSchema, ValueSchema } from './kube/kind-schema.js';
export { parseQuantity } from './kube/quantity.js';
export { carriesSecret, holdsSecret } from './kube/secrets.js';
export { matchesSelector } from './kube/selectors.js';
export type { LabelSelector } from './kube/selectors.js';

// The cluster
export { ApiError, hasStatus, LookupError, NotServedError } from './contract/cluster.js';
export type { Cluster, ListOptions, Lookups, ObjectKey, Watch, WritableCluster, Writes } from './contract/cluster.js';
export type { ApiAnswer, ApiCall } from './contract/cluster.js';
export { installation } from './config/installation.js';

// Controllers and metrics
export { defineTrigger, withCondition } from './contract/controller.js';
export type {
  Change,
  Condition,
  Controller,
  ReconcileContext,
  Reconciled,
  ReplicaContext,
  Trigger,
} from './contract/controller.js';
export { Counter, Gauge } from './contract/metric.js';

// Outbound requests
export { FetchError } from './contract/fetch.js';
export type { Fetch, FetchOptions, FetchRequest, FetchResponse, RequestOptions } from './contract/fetch.js';

// JSON values
export { isRecord, own, recordOf, setOwn } from './base/json.js';
export { copyJson } from './base/json-copy.js';
export { sameJson } from './base/patch.js';
export { keysOfPointer } from './base/pointer.js';

// Files, schemas and messages
export { InputError, messageOf } from './base/errors.js';
export { readText } from './base/files.js';
export { compileSchema, formatPath } from './base/schema.js';
export { plural, shorten } from './base/text.js';
export { readYaml } from './base/yaml.js';
