// Kyverno's view of an image's name. Unlike `kube/images.ts`, it keeps a registry as it is written, and calls Docker
// Hub `index.docker.io`. Published policies compare against that.
import { fail, spend } from '../../budget.js';
import { Opaque, type Functions } from '../../values.js';

interface Parts {
  registry: string;
  repository: string;
  /** As written, or empty. */
  tag: string;
  digest: string;
}
type Image = Opaque<string, Parts>;

const PARSE_STEPS = 10;
const MAX_LENGTH = 1000;
const DOCKER_HUB = 'index.docker.io';

const REFERENCE = /^([^@]+?)(?::([\w.-]{1,128}))?(?:@(sha256:[0-9a-f]{64}))?$/;
const REGISTRY = /^([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d*)?$/;
const REPOSITORY = /^[-a-z0-9_./]{1,255}$/;

function parse(text: string): Parts | undefined {
  spend(PARSE_STEPS);
  const match = text.length <= MAX_LENGTH ? REFERENCE.exec(text) : null;
  if (!match) return undefined;
  const [, name = '', tag = '', digest = ''] = match;
  const [first = '', ...rest] = name.split('/');
  const hasRegistry = rest.length > 0 && (first === 'localhost' || /[.:]/.test(first));
  const registry = hasRegistry && first !== 'docker.io' ? first : DOCKER_HUB;
  const path = hasRegistry ? rest.join('/') : name;
  if (!REGISTRY.test(registry) || !REPOSITORY.test(path)) return undefined;
  const isOfficial = registry === DOCKER_HUB && !path.includes('/');
  return { registry, repository: isOfficial ? `library/${path}` : path, tag, digest };
}

function image(text: string): Image {
  return new Opaque('Image', text, parse(text) ?? fail(`could not parse reference: ${text}`));
}

/** An image with a digest has no tag, even if one is written. */
const tagOf = ({ detail: { tag, digest } }: Image): string => (digest ? '' : tag || 'latest');

function identifierWithSeparator({ detail: { tag, digest } }: Image): string {
  if (!digest) return `:${tag || 'latest'}`;
  return tag ? `:${tag}@${digest}` : `@${digest}`;
}

export const IMAGES: Functions = {
  'image(string): Image': image,
  'parseImageReference(string): Image': image,
  'isImage(string): bool': (text: string) => parse(text) !== undefined,
  'Image.registry(): string': ({ detail }: Image) => detail.registry,
  'Image.repository(): string': ({ detail }: Image) => detail.repository,
  'Image.tag(): string': tagOf,
  'Image.digest(): string': ({ detail }: Image) => detail.digest,
  'Image.containsDigest(): bool': ({ detail }: Image) => detail.digest !== '',
  'Image.identifier(): string': (value: Image) => value.detail.digest || tagOf(value),
  'Image.identifierWithSeparator(): string': identifierWithSeparator,
};
