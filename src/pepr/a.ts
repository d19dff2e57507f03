// Pepr's `a`: each name is a class to pass to `When`, and the type of its objects.

import type * as k8s from '@kubernetes/client-node';
import { kinds } from '../kube/kinds.js';
import type { Wire } from '../kube/objects.js';
import type { Match } from '../kube/resource.js';
import { modelOf } from './models.js';

export { GenericKind } from './models.js';

const v1 = (group: string, kind: string, scope: Match['scope']): Match<never> => ({
  group,
  version: 'v1',
  kind,
  resource: `${kind.toLowerCase()}s`,
  scope,
});
const AUTHORIZATION = 'authorization.k8s.io';

export const CoreEvent = modelOf<CoreEvent>(v1('', 'Event', 'Namespaced'), 'CoreV1Event');
export type CoreEvent = Wire<k8s.CoreV1Event>;
export const Event = modelOf<Event>(v1('events.k8s.io', 'Event', 'Namespaced'), 'EventsV1Event');
export type Event = Wire<k8s.EventsV1Event>;
export const LocalSubjectAccessReview = modelOf<LocalSubjectAccessReview>(
  v1(AUTHORIZATION, 'LocalSubjectAccessReview', 'Namespaced'),
);
export type LocalSubjectAccessReview = Wire<k8s.V1LocalSubjectAccessReview>;
export const SelfSubjectAccessReview = modelOf<SelfSubjectAccessReview>(
  v1(AUTHORIZATION, 'SelfSubjectAccessReview', 'Cluster'),
);
export type SelfSubjectAccessReview = Wire<k8s.V1SelfSubjectAccessReview>;
export const SelfSubjectRulesReview = modelOf<SelfSubjectRulesReview>(
  v1(AUTHORIZATION, 'SelfSubjectRulesReview', 'Cluster'),
);
export type SelfSubjectRulesReview = Wire<k8s.V1SelfSubjectRulesReview>;
export const SubjectAccessReview = modelOf<SubjectAccessReview>(v1(AUTHORIZATION, 'SubjectAccessReview', 'Cluster'));
export type SubjectAccessReview = Wire<k8s.V1SubjectAccessReview>;
export const TokenReview = modelOf<TokenReview>(v1('authentication.k8s.io', 'TokenReview', 'Cluster'));
export type TokenReview = Wire<k8s.V1TokenReview>;
export const APIService = modelOf(kinds.APIService);
export type APIService = InstanceType<typeof APIService>;
export const CSIDriver = modelOf(kinds.CSIDriver);
export type CSIDriver = InstanceType<typeof CSIDriver>;
export const CertificateSigningRequest = modelOf(kinds.CertificateSigningRequest);
export type CertificateSigningRequest = InstanceType<typeof CertificateSigningRequest>;
export const ClusterRole = modelOf(kinds.ClusterRole);
export type ClusterRole = InstanceType<typeof ClusterRole>;
export const ClusterRoleBinding = modelOf(kinds.ClusterRoleBinding);
export type ClusterRoleBinding = InstanceType<typeof ClusterRoleBinding>;
export const ConfigMap = modelOf(kinds.ConfigMap);
export type ConfigMap = InstanceType<typeof ConfigMap>;
export const ControllerRevision = modelOf(kinds.ControllerRevision);
export type ControllerRevision = InstanceType<typeof ControllerRevision>;
export const CronJob = modelOf(kinds.CronJob);
export type CronJob = InstanceType<typeof CronJob>;
export const CustomResourceDefinition = modelOf(kinds.CustomResourceDefinition);
export type CustomResourceDefinition = InstanceType<typeof CustomResourceDefinition>;
export const DaemonSet = modelOf(kinds.DaemonSet);
export type DaemonSet = InstanceType<typeof DaemonSet>;
export const Deployment = modelOf(kinds.Deployment);
export type Deployment = InstanceType<typeof Deployment>;
export const EndpointSlice = modelOf(kinds.EndpointSlice);
export type EndpointSlice = InstanceType<typeof EndpointSlice>;
export const Endpoints = modelOf(kinds.Endpoints);
export type Endpoints = InstanceType<typeof Endpoints>;
export const HorizontalPodAutoscaler = modelOf(kinds.HorizontalPodAutoscaler);
export type HorizontalPodAutoscaler = InstanceType<typeof HorizontalPodAutoscaler>;
export const Ingress = modelOf(kinds.Ingress);
export type Ingress = InstanceType<typeof Ingress>;
export const IngressClass = modelOf(kinds.IngressClass);
export type IngressClass = InstanceType<typeof IngressClass>;
export const Job = modelOf(kinds.Job);
export type Job = InstanceType<typeof Job>;
export const LimitRange = modelOf(kinds.LimitRange);
export type LimitRange = InstanceType<typeof LimitRange>;
export const MutatingWebhookConfiguration = modelOf(kinds.MutatingWebhookConfiguration);
export type MutatingWebhookConfiguration = InstanceType<typeof MutatingWebhookConfiguration>;
export const Namespace = modelOf(kinds.Namespace);
export type Namespace = InstanceType<typeof Namespace>;
export const NetworkPolicy = modelOf(kinds.NetworkPolicy);
export type NetworkPolicy = InstanceType<typeof NetworkPolicy>;
export const Node = modelOf(kinds.Node);
export type Node = InstanceType<typeof Node>;
export const PersistentVolume = modelOf(kinds.PersistentVolume);
export type PersistentVolume = InstanceType<typeof PersistentVolume>;
export const PersistentVolumeClaim = modelOf(kinds.PersistentVolumeClaim);
export type PersistentVolumeClaim = InstanceType<typeof PersistentVolumeClaim>;
export const Pod = modelOf(kinds.Pod);
export type Pod = InstanceType<typeof Pod>;
export const PodDisruptionBudget = modelOf(kinds.PodDisruptionBudget);
export type PodDisruptionBudget = InstanceType<typeof PodDisruptionBudget>;
export const PodTemplate = modelOf(kinds.PodTemplate);
export type PodTemplate = InstanceType<typeof PodTemplate>;
export const ReplicaSet = modelOf(kinds.ReplicaSet);
export type ReplicaSet = InstanceType<typeof ReplicaSet>;
export const ReplicationController = modelOf(kinds.ReplicationController);
export type ReplicationController = InstanceType<typeof ReplicationController>;
export const ResourceQuota = modelOf(kinds.ResourceQuota);
export type ResourceQuota = InstanceType<typeof ResourceQuota>;
export const Role = modelOf(kinds.Role);
export type Role = InstanceType<typeof Role>;
export const RoleBinding = modelOf(kinds.RoleBinding);
export type RoleBinding = InstanceType<typeof RoleBinding>;
export const RuntimeClass = modelOf(kinds.RuntimeClass);
export type RuntimeClass = InstanceType<typeof RuntimeClass>;
export const Secret = modelOf(kinds.Secret);
export type Secret = InstanceType<typeof Secret>;
export const Service = modelOf(kinds.Service);
export type Service = InstanceType<typeof Service>;
export const ServiceAccount = modelOf(kinds.ServiceAccount);
export type ServiceAccount = InstanceType<typeof ServiceAccount>;
export const StatefulSet = modelOf(kinds.StatefulSet);
export type StatefulSet = InstanceType<typeof StatefulSet>;
export const StorageClass = modelOf(kinds.StorageClass);
export type StorageClass = InstanceType<typeof StorageClass>;
export const ValidatingWebhookConfiguration = modelOf(kinds.ValidatingWebhookConfiguration);
export type ValidatingWebhookConfiguration = InstanceType<typeof ValidatingWebhookConfiguration>;
export const VolumeAttachment = modelOf(kinds.VolumeAttachment);
export type VolumeAttachment = InstanceType<typeof VolumeAttachment>;
