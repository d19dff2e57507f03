// Runs `usher check --online` on a Pod for each of some images.
import { expect } from 'vitest';
import { folderWith, usher } from '../../support/cli.js';
import { podWith } from '../../support/requests.js';

/** A configuration with one rule for all images of the first of `hosts`. The others are reached over plain HTTP too. */
export function configWith(rule, ...hosts) {
  const options = { plainHttp: hosts, rules: [{ images: [`${hosts[0]}/*`], ...rule }] };
  return { version: 1, handlers: { 'verify-image': { options } } };
}

export function checkImages(images, config, { env, files } = {}) {
  const pods = images.map((image, index) => JSON.stringify(podWith(image, { name: `pod-${index}` })));
  const cwd = folderWith({ 'usher.yaml': config, 'pods.yaml': pods.join('\n---\n'), ...files });
  return usher(['check', '--online', '--output=json', 'pods.yaml'], { cwd, env });
}

/** For each Pod of such a run: its denial without the image and the rule, or `undefined`. */
export function denialsIn({ stdout, stderr }) {
  expect(stderr).toBe('');
  return JSON.parse(stdout).results.map(({ verdict, findings }) => {
    if (verdict === 'allowed') return undefined;
    return /@sha256:\w+ (.*); see rules/.exec(findings[0].message)?.[1] ?? findings[0].message;
  });
}
