import { defineHandler, defineRule, type Finding, type Pod } from '../src/sdk.js';
import { imagesByUser, imagesOf, POD_IMAGE_MATCHES, type ImageUse } from './pod-images.js';

interface Options {
  prefixes: string[];
}

export const imagePrefix = defineHandler<Options>({
  name: 'image-prefix',
  description: 'Allows only images whose names start with a trusted prefix',
  options: {
    type: 'object',
    additionalProperties: false,
    required: ['prefixes'],
    properties: {
      prefixes: {
        description: 'The trusted prefixes, such as [ghcr.io/example/].',
        type: 'array',
        minItems: 1,
        items: {
          type: 'string',
          pattern: '^(?!.*://)[^\\s,*]+$',
          description: 'the start of an image name, with no scheme, space, comma or *',
        },
      },
    },
    examples: [{ prefixes: ['ghcr.io/cybozu/'] }],
  },
  setup: ({ prefixes }) => ({
    checks: {},
    rules: [
      defineRule({
        match: POD_IMAGE_MATCHES,
        // No other subresource changes an image, so a resize or a binding need not wait for this rule.
        exact: true,
        validate({ object, oldObject }) {
          const untrusted = imagesOf(object).filter(
            ({ image }) => !prefixes.some((prefix) => hasPrefix(image, prefix)),
          );
          return untrusted.length === 0 ? [] : findingsOn(untrusted, oldObject, prefixes.join(' or '));
        },
      }),
    ],
  }),
});

function* findingsOn(untrusted: ImageUse[], stored: Pod | undefined, trusted: string): Generator<Finding, void> {
  // An image that the stored Pod already has is not judged again, so an old Pod can be labelled and debugged.
  const running = imagesByUser(stored);
  for (const { user, image, field, container } of untrusted) {
    if (running.get(user) === image) continue;
    yield { field, container, message: `untrustworthy image ${image || '(none)'} in ${user}; use one from ${trusted}` };
  }
}

/**
 * Whether the image starts with the prefix, and a part of its name ends there. So `ghcr.io/a` does not admit
 * `ghcr.io/a-evil/x`, and `ghcr.io` does not admit `ghcr.io:5000/x`.
 */
function hasPrefix(image: string, prefix: string): boolean {
  if (!image.startsWith(prefix)) return false;
  const rest = image.slice(prefix.length);
  // A colon starts a tag only if no slash follows it.
  return /[/:@]$/.test(prefix) || /^(\/|[:@][^/]*$|$)/.test(rest);
}
