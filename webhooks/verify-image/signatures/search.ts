// The search for one thing that a rule demands of an image: a signature, or an attestation of one type.
import { parseImage } from '../../../src/sdk.js';
import { isTooDense, parseObject, recordsIn, textAt, type Allowance, type Json } from './allowance.js';
import type { Conditions } from './conditions.js';
import { SIGNATURE_TYPE, type Signed } from './formats.js';
import type { SignerCheck } from './signers.js';
import type { PinnedImage, Shortfall, Statement } from './types.js';

const STATEMENT_TYPES = ['https://in-toto.io/Statement/v0.1', 'https://in-toto.io/Statement/v1'];

const SMALL_PAYLOAD_BYTES = 16 * 1024;
/** The most braces, brackets and commas in a trusted statement. It is parsed in one step, for which all reviews wait. */
const MAX_STATEMENT_PARTS = 300_000;

/** Of several reasons why nothing counted, a denial gives the one that comes first here: it says the most. */
const CAUSES: Shortfall['cause'][] = ['over-limit', 'condition', 'other-image', 'other-signer', 'invalid'];

export interface Demand {
  /** A predicate type, or `SIGNATURE_TYPE`. */
  type: string;
  whyNotTrusted: SignerCheck;
  conditions?: Conditions;
  sameRepository: boolean;
}

/** An image that a payload speaks of. A signature in a bundle gives no name. */
interface Subject {
  digest: string | undefined;
  name: string | undefined;
}

export class Search {
  /** Whether something has met the demand, conditions included. */
  isMet = false;
  /** The statements that meet the demand's conditions now, if those read the time, and their length as JSON. */
  readonly statements: Statement[] = [];
  bytes = 0;

  readonly demand: Demand;
  readonly #image: PinnedImage;
  #obstacle: Shortfall | undefined;

  constructor(demand: Demand, image: PinnedImage) {
    this.demand = demand;
    this.#image = image;
  }

  /** Whether more is worth reading. A statement that is fresh enough now may grow old before another does. */
  get isOpen(): boolean {
    return !this.isMet || this.demand.conditions?.dependOnTime === true;
  }

  /** Why the demand is not met. */
  get shortfall(): Shortfall {
    const { type } = this.demand;
    if (!this.#obstacle) {
      return type === SIGNATURE_TYPE
        ? { cause: 'unsigned', message: 'is not signed' }
        : { cause: 'no-attestation', message: `has no attestation of type ${type}` };
    }
    if (this.#obstacle.cause === 'condition') return this.#obstacle;
    const wanted = type === SIGNATURE_TYPE ? 'signature' : `attestation of type ${type}`;
    return { cause: this.#obstacle.cause, message: `has no trusted ${wanted}: ${this.#obstacle.message}` };
  }

  /** Each step that grows with the payload takes a turn of its own, so that no review waits for all of them. */
  async consider(signed: Signed, allowance: Allowance): Promise<void> {
    const { type, whyNotTrusted, conditions } = this.demand;
    if (signed.label && signed.label !== type) return;
    // A large payload is parsed only once its signer is trusted. A small one first says whether it is worth checking.
    const isSmall = signed.payload.length <= SMALL_PAYLOAD_BYTES;
    const early = isSmall ? await allowance.compute(() => parseObject(signed.payload)) : undefined;
    if (early && typeOf(signed, early) !== type) return;
    const distrust = await allowance.compute(() => whyNotTrusted(signed));
    if (distrust) return this.note(distrust.cause, `one ${distrust.message}`);

    if (!early && (await allowance.compute(() => isTooDense(signed.payload, MAX_STATEMENT_PARTS)))) {
      return this.note('over-limit', `one has more than ${MAX_STATEMENT_PARTS} JSON values; attach a smaller one`);
    }
    const payload = early ?? (await allowance.compute(() => parseObject(signed.payload)));
    if (!payload) return this.note('invalid', 'one is malformed');
    if (typeOf(signed, payload) !== type) return;
    const mismatch = this.#whyNotAboutImage(subjectsOf(signed, payload, this.#image));
    if (mismatch) return this.note('other-image', mismatch);

    const unmet = conditions && (await allowance.compute(() => conditions.firstUnmet(payload, this.#image)));
    if (unmet !== undefined) return this.note('condition', unmetCondition(type, unmet).message);
    this.isMet = true;
    // Conditions that do not read the time hold for good, so their statement need not be kept.
    if (!conditions?.dependOnTime) return;
    this.statements.push(payload);
    this.bytes += signed.payload.length;
  }

  /** Notes why something did not count. */
  note(cause: Shortfall['cause'], message: string): void {
    const saysMore = !this.#obstacle || CAUSES.indexOf(cause) < CAUSES.indexOf(this.#obstacle.cause);
    if (saysMore) this.#obstacle = { cause, message };
  }

  #whyNotAboutImage(subjects: Subject[]): string | undefined {
    const { host, path, digest } = this.#image;
    const names = subjects.filter((subject) => subject.digest === digest).map(({ name }) => name);
    if (names.length === 0) return 'one is for another digest';
    if (!this.demand.sameRepository) return undefined;

    const repositories = names.flatMap((name) => (name && parseImage(name)) || []);
    if (repositories.some((named) => named.host === host && named.path === path)) return undefined;
    const [other] = repositories;
    return other
      ? `one is for the repository ${other.host}/${other.path}`
      : 'one names no repository, as sameRepository requires; sign with --new-bundle-format=false';
  }
}

export function unmetCondition(type: string, condition: string): Shortfall {
  return { cause: 'condition', message: `has an attestation of type ${type} that fails a condition: ${condition}` };
}

/** The type that was signed, whatever the signature is filed under. */
function typeOf({ kind }: Signed, payload: Json): string | undefined {
  if (kind === 'claim') return SIGNATURE_TYPE;
  return STATEMENT_TYPES.includes(textAt(payload, '_type') ?? '') ? textAt(payload, 'predicateType') : undefined;
}

function subjectsOf({ kind }: Signed, payload: Json, image: PinnedImage): Subject[] {
  if (kind === 'claim') {
    const digest = textAt(payload, 'critical', 'image', 'docker-manifest-digest');
    return [{ digest, name: textAt(payload, 'critical', 'identity', 'docker-reference') }];
  }
  const algorithm = image.digest.split(':')[0]!;
  return recordsIn(payload.subject).map((subject) => {
    const hex = textAt(subject, 'digest', algorithm);
    return { digest: hex && `${algorithm}:${hex}`, name: textAt(subject, 'name') };
  });
}
