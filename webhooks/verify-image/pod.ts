// What the handler does with a Pod. The validator relies on nothing that the mutator did, only on the Pod's digests.
import { parseImage, shorten, type Context, type Finding, type ImageName, type Pod } from '../../src/sdk.js';
import { imagesByUser, imagesOf, type ImageUse } from '../pod-images.js';
import { withAsker } from './asker.js';
import type { Asker, Inspector, Outcome } from './inspector.js';
import type { SecretWatch } from './registry/pull-secrets.js';
import { SHA256_DIGEST } from './registry/repository.js';
import { rulesCovering, type ImageRule } from './rules.js';

/** How many different images of one write may need a registry. It bounds the requests that one Pod can cause. */
const MAX_IMAGES = 32;

export interface Policy {
  rules: ImageRule[];
  inspector: Inspector;
  pullSecrets: SecretWatch[];
  /** Whether an image without a digest is denied. */
  needsDigest: boolean;
}

/** An image that some rule covers, with each place where the Pod has it. */
interface Target {
  text: string;
  image: ImageName;
  rules: ImageRule[];
  uses: ImageUse[];
}

/** Adds the digest to each covered image that has none. What is wrong with an image is for the validator to say. */
export function pinImages(context: Context<Pod>, policy: Policy): Promise<Finding[]> | undefined {
  const { targets } = survey(context, policy.rules);
  const tagged = targets.filter(({ image }) => image.digest === undefined);
  if (tagged.length === 0 || targets.length > MAX_IMAGES) return undefined;

  // When a manifest is applied again, its tags keep their stored digests. A new digest would restart the container.
  const stored = imagesByUser(context.oldObject);
  const pin = async (target: Target, asker: Asker): Promise<Finding[]> => {
    // Spell out `latest`, or a pattern that names that tag would no longer cover the pinned image.
    const { text, image } = target;
    const prefix = text.endsWith(`:${image.tag}`) ? `${text}@` : `${text}:${image.tag}@`;
    const unpinned: ImageUse[] = [];
    for (const use of target.uses) {
      const before = stored.get(use.user);
      if (before?.startsWith(prefix)) use.holder[use.key] = before;
      else unpinned.push(use);
    }
    if (unpinned.length === 0) return [];

    const outcome = await policy.inspector.resolve(image, asker);
    if (outcome.type === 'passed') for (const { holder, key } of unpinned) holder[key] = prefix + outcome.digest;
    return outcome.type === 'failed' ? findingsOn({ ...target, uses: unpinned }, outcome) : [];
  };
  return askAboutEach(tagged, context, policy, pin);
}

/** It answers at once, with no promise, if every digest is known to be good. */
export function validateImages(context: Context<Pod>, policy: Policy): Finding[] | Promise<Finding[]> {
  const { targets, invalid } = survey(context, policy.rules);
  const findings = invalid.map(findingOnInvalid);
  if (targets.length > MAX_IMAGES) {
    return [...findings, { message: `the Pod has more than ${MAX_IMAGES} different images to verify; use fewer` }];
  }
  const open = targets.filter(({ image: { host, path, digest }, rules }) => {
    return digest === undefined || !policy.inspector.isVerified({ host, path, digest }, rules);
  });
  if (open.length === 0) return findings;

  const judge = async (target: Target, asker: Asker): Promise<Finding[]> =>
    findingsOn(target, await outcomeFor(target, policy, asker));
  return askAboutEach(open, context, policy, judge).then((more) => [...findings, ...more]);
}

const UNPINNED: Outcome = {
  type: 'denied',
  message: 'has no digest, so its tag could move; add one, or list this handler after the mutators that set images',
};

const UNSUPPORTED_DIGEST: Outcome = {
  type: 'denied',
  message: 'has a digest that is not sha256 in lower case; use that',
};

async function outcomeFor(
  { image, rules }: Target,
  { inspector, needsDigest }: Policy,
  asker: Asker,
): Promise<Outcome> {
  const { host, path, digest } = image;
  if (digest !== undefined) {
    return SHA256_DIGEST.test(digest) ? inspector.verify({ host, path, digest }, rules, asker) : UNSUPPORTED_DIGEST;
  }
  // Even a tag that will be denied is looked up, so that the denial gives the cause that its author can mend.
  const resolved = await inspector.resolve(image, asker);
  if (resolved.type !== 'passed') return resolved;
  const verified = await inspector.verify({ host, path, digest: resolved.digest }, rules, asker);
  // A failure must not stand in for this denial, since `failurePolicy: Ignore` would let it pass.
  return needsDigest && verified.type !== 'denied' ? UNPINNED : verified;
}

/** The new and changed images of a write that a rule covers, and those whose names cannot be read. */
function survey(context: Context<Pod>, allRules: ImageRule[]): { targets: Target[]; invalid: ImageUse[] } {
  const targets = new Map<string, Target>();
  const invalid: ImageUse[] = [];
  let stored: Map<string, string> | undefined;
  for (const use of imagesOf(context.object)) {
    // With no image there is nothing to pull. The API server refuses such a Pod.
    const text = use.image;
    if (text === '') continue;
    const image = parseImage(text);
    const rules = image ? rulesCovering(image, allRules) : [];
    if (image && rules.length === 0) continue;
    // An image that the stored Pod already has is left alone, so an old Pod can be labelled and debugged.
    stored ??= imagesByUser(context.oldObject);
    if (stored.get(use.user) === text) continue;

    if (!image) invalid.push(use);
    else if (targets.has(text)) targets.get(text)?.uses.push(use);
    else targets.set(text, { text, image, rules, uses: [use] });
  }
  return { targets: [...targets.values()], invalid };
}

async function askAboutEach(
  targets: Target[],
  context: Context<Pod>,
  { pullSecrets }: Policy,
  ask: (target: Target, asker: Asker) => Promise<Finding[]>,
): Promise<Finding[]> {
  const lists = await withAsker(context, pullSecrets, (asker) => Promise.all(targets.map((one) => ask(one, asker))));
  return lists.flat();
}

function findingsOn({ text, rules, uses }: Target, outcome: Outcome): Finding[] {
  if (outcome.type === 'passed') return [];
  const { name } = (outcome.type === 'denied' && outcome.rule) || rules[0]!;
  // The rule comes last, since the API server cuts a warning short.
  const finding: Finding =
    outcome.type === 'denied'
      ? { message: `${text} ${outcome.message}; see ${name}` }
      : { message: `could not decide on ${text}: ${outcome.message}; see ${name}`, severity: 'failure' };
  return uses.map(({ field, container }) => ({ ...finding, field, container }));
}

/** A runtime may read a name that usher cannot, so such a name must not pass for one that no rule covers. */
function findingOnInvalid({ image, field, container }: ImageUse): Finding {
  const message = `${JSON.stringify(shorten(image, 200))} is not a valid image name; write it as registry/repository:tag`;
  return { field, container, message };
}
