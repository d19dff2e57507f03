// What the handler does with a Pod. The validator relies on nothing that the mutator did, only on the Pod's digests.
import { shorten, type Context, type Finding, type Pod } from '../../src/sdk.js';
import { imagesByUser, imagesOf, type ImageUse } from '../pod-images.js';
import { withAsker } from './asker.js';
import type { Asker, Inspector, Outcome } from './inspector.js';
import type { SecretWatch } from './registry/pull-secrets.js';
import { SHA256_DIGEST } from './registry/repository.js';
import { verificationOf, type Coverage, type RuleBook } from './rules.js';

/** How many different images of one write may need a registry. It bounds the requests that one Pod can cause. */
const MAX_IMAGES = 32;

export interface Policy {
  ruleBook: RuleBook;
  inspector: Inspector;
  pullSecrets: SecretWatch[];
  /** Whether the mutator adds digests. */
  pins: boolean;
}

/** An image that some rule covers, with each place where the Pod has it. */
interface Target extends Coverage {
  text: string;
  uses: ImageUse[];
}

/** Whether a rule covers an image of the Pod that has no digest. */
export function hasCoveredTag(pod: Pod, { ruleBook }: Policy): boolean {
  return imagesOf(pod).some(({ image }) => {
    const coverage = ruleBook.coverageOf(image);
    return coverage !== undefined && coverage.rules.length > 0 && coverage.image.digest === undefined;
  });
}

/** Adds the digest to each covered image that has none. What is wrong with an image is for the validator to say. */
export function pinImages(context: Context<Pod>, policy: Policy): Promise<Finding[]> | undefined {
  const { targets } = survey(context, policy.ruleBook);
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
  return askAboutEach(tagged, context, policy, pin, () => []);
}

/** It answers at once, with no promise, if every digest is known to be good. */
export function validateImages(context: Context<Pod>, policy: Policy): Finding[] | Promise<Finding[]> {
  const { targets, invalid } = survey(context, policy.ruleBook);
  const findings = invalid.map(findingOnInvalid);
  if (targets.length > MAX_IMAGES) {
    return [...findings, { message: `the Pod has more than ${MAX_IMAGES} different images to verify; use fewer` }];
  }
  const open = targets.filter(({ verification }) => !verification || !policy.inspector.isVerified(verification));
  if (open.length === 0) return findings;

  const judge = (target: Target, asker: Asker): Promise<Finding[]> => judgeImage(target, policy, asker);
  return askAboutEach(open, context, policy, judge, findingOnExcused).then((more) => [...findings, ...more]);
}

const UNPINNED: Outcome = {
  type: 'denied',
  message: 'has no digest, so its tag could move; add one, or list this handler after the mutators that set images',
};

const DIGEST_REQUIRED: Outcome = {
  type: 'denied',
  message: 'has no digest, so its tag could move; add the one that crane digest prints, since pin is false',
};

const UNSUPPORTED_DIGEST: Outcome = {
  type: 'denied',
  message: 'has a digest that is not sha256 in lower case; use that',
};

async function judgeImage(target: Target, { inspector, pins }: Policy, asker: Asker): Promise<Finding[]> {
  const { image, rules, verification } = target;
  if (verification) {
    const isSupported = SHA256_DIGEST.test(verification.image.digest);
    return findingsOn(target, isSupported ? await inspector.verify(verification, asker) : UNSUPPORTED_DIGEST);
  }
  if (!pins) return findingsOn(target, DIGEST_REQUIRED);
  // Even a tag that will be denied is looked up, so that the denial gives the cause that its author can mend.
  const resolved = await inspector.resolve(image, asker);
  if (resolved.type !== 'passed') return findingsOn(target, resolved);
  const verified = await inspector.verify(verificationOf(image, resolved.digest, rules), asker);
  if (verified.type === 'denied') return findingsOn(target, verified);
  // Deny the missing digest even if the verification failed, since `failurePolicy: Ignore` lets a failure pass.
  const unpinned = findingsOn(target, UNPINNED).map((finding) => ({ ...finding, enforceOnly: true }));
  return [...unpinned, ...findingsOn(target, verified)];
}

/** The new and changed images of a write that a rule covers, and the invalid names that one may be meant to cover. */
function survey(context: Context<Pod>, ruleBook: RuleBook): { targets: Target[]; invalid: ImageUse[] } {
  const targets = new Map<string, Target>();
  const invalid: ImageUse[] = [];
  let stored: Map<string, string> | undefined;
  for (const use of imagesOf(context.object)) {
    // With no image there is nothing to pull. The API server refuses such a Pod.
    const text = use.image;
    if (text === '') continue;
    const coverage = ruleBook.coverageOf(text);
    const isCovered = coverage ? coverage.rules.length > 0 : ruleBook.mayCover(text);
    if (!isCovered) continue;
    // An image that the stored Pod already has is left alone, so an old Pod can be labelled and debugged.
    stored ??= context.oldObject && imagesByUser(context.oldObject);
    if (stored?.get(use.user) === text) continue;

    if (!coverage) invalid.push(use);
    else if (targets.has(text)) targets.get(text)?.uses.push(use);
    else targets.set(text, { text, uses: [use], ...coverage });
  }
  return { targets: [...targets.values()], invalid };
}

/** Gives the findings of `ask` for each image. Where an exception covers one, its registry is not asked. */
async function askAboutEach(
  targets: Target[],
  context: Context<Pod>,
  { pullSecrets }: Policy,
  ask: (target: Target, asker: Asker) => Promise<Finding[]>,
  onExcused: (use: ImageUse) => Finding[],
): Promise<Finding[]> {
  const askUnlessExcused = async (target: Target, asker: Asker): Promise<Finding[]> => {
    const answers = Promise.all(target.uses.map(({ field, container }) => context.isExcused({ field, container })));
    const isExcused = (await Promise.race([answers, asker.leaving])) ?? [];
    const excused = target.uses.filter((_, index) => isExcused[index]);
    const uses = target.uses.filter((_, index) => !isExcused[index]);
    const findings = uses.length > 0 ? await ask({ ...target, uses }, asker) : [];
    return [...findings, ...excused.flatMap(onExcused)];
  };
  const lists = await withAsker(context, pullSecrets, (asker) =>
    Promise.all(targets.map((target) => askUnlessExcused(target, asker))),
  );
  return lists.flat();
}

function findingsOn({ text, rules, uses }: Target, outcome: Outcome): Finding[] {
  if (outcome.type === 'passed') return [];
  const { name } = (outcome.type === 'denied' && outcome.rule) || rules[0]!;
  // The rule comes last, since the API server cuts a warning short.
  const finding: Finding =
    outcome.type === 'denied'
      ? { message: `${text} ${outcome.message}; see ${name}` }
      : {
          message: `could not decide on ${text}: ${outcome.message}; see ${name}`,
          severity: 'failure',
          failsClosed: !outcome.isOutage,
        };
  return uses.map(({ field, container }) => ({ ...finding, field, container }));
}

/** An exception excuses this, and so its use is recorded. */
function findingOnExcused({ image, field, container }: ImageUse): Finding[] {
  return [{ field, container, message: `${image} was not verified` }];
}

function findingOnInvalid({ image, field, container }: ImageUse): Finding {
  const message = `${JSON.stringify(shorten(image, 200))} is not a valid image name; write it as registry/repository:tag`;
  return { field, container, message };
}
