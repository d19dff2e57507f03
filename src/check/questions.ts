import type { Services } from '../admission/context.js';
import { failingCluster } from '../admission/offline.js';
import type { Registry } from '../admission/registry.js';
import type { Report } from '../admission/report.js';
import { LookupError, type Cluster, type Lookups } from '../contract/cluster.js';
import { silentLog } from '../contract/context.js';
import { failingFetch, type FetchSource } from '../contract/fetch.js';
import { holdsSecret } from '../kube/secrets.js';
import { NamespaceLackingError, OfflineError, UnreadError } from '../simulate/object-store.js';
import { permissionCheckOf, permittedCluster } from '../simulate/permitted.js';
import type { LiveCluster } from './live-cluster.js';
import { standInNamespace } from './stand-in-namespace.js';

/** What handlers may reach besides the files. */
export interface Reach {
  cluster?: LiveCluster;
  fetch?: FetchSource;
}

const ACCESS_REVIEWS = { group: 'authorization.k8s.io', version: 'v1', resource: 'subjectaccessreviews' };

const NEEDS_NETWORK = 'needs to fetch a URL; pass --online to allow that';
const NEEDS_DRY_RUN = 'needs a dry run, and usher check sends no write; use kubectl apply --dry-run=server';
const NEEDS_ACCESS_REVIEW = 'needs an access review; pass --kubeconfig';

/**
 * Gives handlers their services for one input after another, and notes each question that those cannot answer. A handler that fails
 * for such a question is not broken: its verdict is unknown.
 */
export class OpenQuestions {
  readonly services: Services;
  readonly #questions = new Set<string>();

  #objects: Lookups;
  /** What the lookups for this input have found. */
  #answers: unknown[] = [];

  constructor(objects: Lookups, registry: Registry, { cluster: live, fetch }: Reach) {
    this.#objects = objects;
    const cluster = this.#clusterOver(registry, live);
    this.services = {
      lookups: () => cluster,
      fetch: fetch ?? (() => failingFetch(() => new LookupError(this.#note(NEEDS_NETWORK)))),
      log: silentLog,
    };
  }

  /** Starts on the next input, whose lookups find `objects`. The services stay, since they are costly to build. */
  begin(objects: Lookups): void {
    this.#objects = objects;
    this.#questions.clear();
    this.#answers = [];
  }

  /** Whether a lookup for this input has found a Secret, which a mutator may then have copied. */
  foundSecret(): boolean {
    return holdsSecret(this.#answers);
  }

  /** Whether a report is caused by an open question. It compares text, since a handler may wrap or report the error. */
  explains({ message }: Report): boolean {
    return [...this.#questions].some((question) => message.includes(question));
  }

  /** The questions that no report mentions. A handler caught the error, and gave its verdict without the answer. */
  swallowedBy(reports: Report[]): string[] {
    return [...this.#questions].filter((question) => !reports.some(({ message }) => message.includes(question)));
  }

  #note(question: string): string {
    this.#questions.add(question);
    return question;
  }

  #clusterOver(registry: Registry, live?: LiveCluster): Cluster {
    const noteAndRethrow = (error: unknown): never => {
      if (error instanceof OfflineError || error instanceof UnreadError) this.#note(error.message);
      throw error;
    };
    const keep = <T>(answer: T): T => {
      this.#answers.push(answer);
      return answer;
    };
    const lookups: Lookups = {
      get: (...question) =>
        this.#objects.get(...question).then(keep, (error: unknown) => {
          if (!(error instanceof NamespaceLackingError)) return noteAndRethrow(error);
          return standInNamespace(error.namespace, () => noteAndRethrow(error)) as never;
        }),
      list: (...question) => this.#objects.list(...question).then(keep, noteAndRethrow),
    };
    const overFiles = {
      ...permittedCluster(lookups, registry),
      dryRun: failingCluster(() => this.#note(NEEDS_DRY_RUN)).dryRun,
    };
    if (!live) {
      const unknown = (): Promise<never> => Promise.reject(new LookupError(this.#note(NEEDS_ACCESS_REVIEW)));
      return { ...overFiles, can: unknown, reviewAccess: unknown };
    }
    return {
      ...overFiles,
      offline: false,
      discover: (...question) => live.discover(...question),
      groupsOf: (kind) => live.groupsOf(kind),
      async can(...question) {
        permissionCheckOf(registry)('create', ACCESS_REVIEWS);
        return live.can(...question).catch(noteAndRethrow);
      },
      async reviewAccess(...question) {
        permissionCheckOf(registry)('create', ACCESS_REVIEWS);
        return live.reviewAccess(...question).catch(noteAndRethrow);
      },
    };
  }
}
