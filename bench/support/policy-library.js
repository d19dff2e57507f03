// A library of policies to load, laid out as public ones are: a folder and a YAML file for each.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { dump, loadAll } from 'js-yaml';
import { ROOT } from './lab.js';

export const POD_POLICIES = join(ROOT, 'bench/fixtures/pod-policies.yaml');

/**
 * Writes `count` of Kyverno's ValidatingPolicies into `folder`, made in turn from the Pod policies without parameters.
 * Each leaves out a namespace of its own, so that no two have the same validation.
 */
export function writeLibrary(folder, count) {
  const models = loadAll(readFileSync(POD_POLICIES, 'utf8')).filter(
    ({ kind, spec }) => kind === 'ValidatingAdmissionPolicy' && !spec.paramKind,
  );
  for (let index = 0; index < count; index++) {
    const { metadata, spec } = models[index % models.length];
    const name = `${metadata.name}-${index}`;
    const annotations = {
      'policies.kyverno.io/title': name,
      'policies.kyverno.io/severity': 'medium',
      'policies.kyverno.io/description': `Holds every team but team-${index} to the rule ${metadata.name}. `.repeat(5),
    };
    const validations = spec.validations.map((validation) => ({
      ...validation,
      expression: `request.namespace == 'team-${index}' || (${validation.expression})`,
    }));
    const policy = {
      apiVersion: 'policies.kyverno.io/v1',
      kind: 'ValidatingPolicy',
      metadata: { name, annotations },
      spec: { ...spec, validations, validationActions: ['Deny'] },
    };
    mkdirSync(join(folder, name), { recursive: true });
    writeFileSync(join(folder, name, 'policy.yaml'), dump(policy));
  }
}
