import { mutatingAdmissionPolicy, mutatingPolicy } from '../mutation/formats.js';
import type { Format } from '../policy.js';
import { gatekeeper } from './gatekeeper.js';
import { clusterPolicy } from './kyverno-cluster-policy.js';
import { validatingAdmissionPolicy } from './kubernetes.js';
import { validatingPolicy } from './kyverno.js';

export const FORMATS: Format[] = [
  validatingAdmissionPolicy,
  validatingPolicy,
  clusterPolicy,
  gatekeeper,
  mutatingAdmissionPolicy,
  mutatingPolicy,
];
