// Lets only a few jobs at a time read large attachments. All at once would take hundreds of MiB, and hold up reviews.

const MAX_HOLDERS = 3;

interface Claim {
  namespace: string;
  grant: () => void;
}

export class LargePlaces {
  /** The namespaces that hold a place. Each gets only one, so that no tenant can keep the others out. */
  readonly #holders = new Set<string>();
  readonly #claims = new Set<Claim>();

  /** Resolves once a job has a place, which it keeps until `signal` aborts. If that comes first, it never resolves. */
  take(namespace: string, signal: AbortSignal): Promise<void> {
    return new Promise((grant) => {
      if (signal.aborted) return;
      const claim = { namespace, grant };
      this.#claims.add(claim);
      signal.addEventListener('abort', () => {
        const wasWaiting = this.#claims.delete(claim);
        if (!wasWaiting) this.#holders.delete(namespace);
        this.#grantFreePlaces();
      });
      this.#grantFreePlaces();
    });
  }

  #grantFreePlaces(): void {
    for (const claim of this.#claims) {
      if (this.#holders.size >= MAX_HOLDERS || this.#holders.has(claim.namespace)) continue;
      this.#claims.delete(claim);
      this.#holders.add(claim.namespace);
      claim.grant();
    }
  }
}
