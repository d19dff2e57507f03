import type { Log, Manifest, Site, Unstructured } from '../../src/sdk.js';
import { Source } from './source.js';

/** Finds a file that may hold a policy: by its API group or, in case that is mistyped, by its kind. */
const MENTIONS_POLICY =
  /admissionregistration\.k8s\.io|kyverno\.io\/v\d|gatekeeper\.sh\/v\d|(Admission|Validating|Mutating|Cluster)Policy|ConstraintTemplate/;

/** Finds the `apiVersion` of a test of Kyverno's or Gatekeeper's tools. */
const TEST_API = /(cli\.kyverno\.io|chainsaw\.kyverno\.io|test\.gatekeeper\.sh)\//;

/** Finds an error about what a file holds, which has a line. An error about a path has none. */
const HAS_LINE = /^.+?:\d+:/;

function mayHoldPolicy(text: string): boolean {
  // A test names its policy, and a description such as artifacthub-pkg.yml may, but neither holds one.
  const versions = text.match(/^apiVersion:.*$/gm) ?? [];
  const isTest = versions.length > 0 && versions.every((line) => TEST_API.test(line));
  return !isTest && text.includes('apiVersion') && MENTIONS_POLICY.test(text);
}

/**
 * The files under `paths`. Only those that may hold something wanted are parsed, so a test's fixture costs little,
 * and one that is broken on purpose does no harm.
 */
export class Library {
  readonly log: Log;
  /** What could not be read and was not skipped. It may hide a policy. */
  readonly errors = new Set<string>();
  /** The objects that `find` has given out. */
  readonly found = new Set<Manifest>();
  readonly #read: (isWanted: (text: string) => boolean) => Promise<Source[]>;
  readonly #byMention = new Map<string, Promise<Source[]>>();

  constructor(paths: string[], site: Site, skipsBrokenFiles: boolean) {
    this.log = site.log;
    const seen = new Set<string>();
    this.#read = async (isWanted) => {
      const { manifests, errors } = await site.readManifests(paths, isWanted);
      for (const error of errors.filter((one) => !seen.has(one))) {
        seen.add(error);
        if (skipsBrokenFiles && HAS_LINE.test(error)) site.log.warn({}, `skipped ${error}`);
        else this.errors.add(error);
      }
      return manifests.map((manifest) => new Source(manifest));
    };
  }

  /** The objects of each file that may hold a policy. */
  policyFiles(): Promise<Source[]> {
    return this.#read(mayHoldPolicy);
  }

  /**
   * The objects that a policy needs, such as its parameters. `isWanted` chooses among those in the files that contain
   * the word `mention`. `usher manifests` ships what this gives.
   */
  async find(mention: string, isWanted: (object: Unstructured) => boolean): Promise<Source[]> {
    let reading = this.#byMention.get(mention);
    if (!reading) {
      reading = this.#read((text) => text.includes(mention));
      this.#byMention.set(mention, reading);
    }
    const sources = (await reading).filter(({ object }) => isWanted(object));
    for (const { manifest } of sources) this.found.add(manifest);
    return sources;
  }
}
