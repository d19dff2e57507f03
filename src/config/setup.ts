import { OptionError, type Behaviour, type Handler } from '../contract/handler.js';
import type { Site } from '../contract/site.js';
import type { Rule } from '../contract/rule.js';
import { copyJson } from '../base/json-copy.js';
import type { KubeObject } from '../kube/objects.js';
import { BEHAVIOUR_SCHEMA, INSTALL_SCHEMA, RULE_SCHEMA } from './behaviour-schema.js';
import { idleMatchesOf } from './idle-rules.js';
import { originOf } from './origin.js';
import { problemsOfOwnHosts } from '../outbound/policy.js';
import { messageOf } from '../base/errors.js';
import { compileSchema, formatPath, type Problem } from '../base/schema.js';

/** The options schema of a handler that declares none. */
export const NO_OPTIONS = { type: 'object', additionalProperties: false };

/**
 * Checks a handler's options, runs its `setup` and checks the result. A problem's path starts at the handler's entry.
 */
export async function setUp(handler: Handler, given: object, site: Site): Promise<Behaviour | Problem[]> {
  try {
    const options = copyJson(given);
    const problems = compileSchema(handler.options ?? NO_OPTIONS)(options);
    if (problems.length > 0) return problems.map(({ path, message }) => ({ path: ['options', ...path], message }));

    const behaviour = await handler.setup(options, site);
    if (!Array.isArray(behaviour?.rules)) return [{ path: [], message: 'its setup must return { rules: […] }' }];
    const mistakes = [
      ...mistakesInRules(behaviour.rules, handler.name),
      ...mistakesBesideRules(behaviour, handler.name),
    ];
    if (mistakes.length === 0) mistakes.push(...(await mistakesInAllConditions(behaviour.rules, handler.name)));
    if (mistakes.length > 0) return mistakes.map((message) => ({ path: [], message }));
    return behaviour;
  } catch (error) {
    if (error instanceof OptionError) return [{ path: ['options', ...error.path], message: error.message }];
    const reason = [originOf(error), messageOf(error)].filter(Boolean).join(': ');
    return [{ path: [], message: `${handler.name} could not be set up: ${reason}` }];
  }
}

/** CEL is loaded only here, so that a configuration without match conditions does not pay for it. */
async function mistakesInAllConditions(rules: Rule<KubeObject>[], handler: string): Promise<string[]> {
  if (!rules.some(({ matchConditions }) => matchConditions?.length)) return [];
  const { mistakesInConditions } = await import('./match-conditions.js');
  return ofEachRule(rules, handler, ({ matchConditions = [] }) => mistakesInConditions(matchConditions));
}

export function mistakesInRules(rules: Rule<KubeObject>[], handler: string): string[] {
  return ofEachRule(rules, handler, mistakesIn);
}

function ofEachRule(rules: Rule<KubeObject>[], handler: string, find: (rule: Rule<KubeObject>) => string[]): string[] {
  return rules.flatMap((rule, index) => find(rule).map((message) => `rule ${index + 1} of ${handler}: ${message}`));
}

function mistakesBesideRules({ install, ...behaviour }: Behaviour, handler: string): string[] {
  const problems = compileSchema(BEHAVIOUR_SCHEMA)(behaviour);
  if (problems.length === 0) problems.push(...problemsOfOwnHosts(behaviour));
  const problemsOfInstall = install ? compileSchema(INSTALL_SCHEMA)(install) : [];
  for (const { path, message } of problemsOfInstall) {
    problems.push({ path: ['install', ...path], message });
  }
  const names = problems.length === 0 ? (behaviour.controllers ?? []).map(({ name }) => name) : [];
  for (const [index, name] of names.entries()) {
    if (names.indexOf(name) === index) continue;
    const message = `another controller is named "${name}", and the two would erase each other's fields; rename one`;
    problems.push({ path: ['controllers', index, 'name'], message });
  }
  for (const [index, controller] of names.length > 0 ? behaviour.controllers!.entries() : []) {
    if (!controller.eachChange || controller.for) continue;
    problems.push({ path: ['controllers', index, 'eachChange'], message: 'needs objects to follow; add "for"' });
  }
  return problems.map(({ path, message }) => `the setup of ${handler}: ${formatPath(path)}: ${message}`);
}

function mistakesIn(rule: Rule<KubeObject>): string[] {
  const problems = compileSchema(RULE_SCHEMA)({ ...rule, match: rule.match && [rule.match].flat() });
  const mistakes = problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);
  if (problems.length === 0) mistakes.push(...idleMatchesOf(rule).map(({ message }) => `match: ${message}`));
  const given = [rule.mutate, rule.validate].filter((value) => value !== undefined);
  if (given.length === 0 || given.some((value) => typeof value !== 'function')) {
    mistakes.push('give it a mutate or validate function');
  }
  if (rule.mutate && rule.operations?.includes('DELETE')) {
    mistakes.push('a DELETE cannot be mutated; move the mutator to a rule without that operation');
  }
  return mistakes;
}
