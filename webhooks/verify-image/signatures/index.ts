// Verifies cosign's signatures and attestations. It follows the formats of sigstore/cosign, and reaches a registry only
// through the `Repository` that it is given.
import { OptionError, own, type Site } from '../../../src/sdk.js';
import { examine } from './examine.js';
import { SIGNATURE_TYPE } from './formats.js';
import type { AttestationOptions, OptionPath, VerifierOptions } from './options.js';
import { unmetCondition, type Demand } from './search.js';
import { loadSigners } from './signers.js';
import type { Evidence, PinnedImage, Shortfall, Verifier } from './types.js';

/** The names that `cosign attest --type` takes. */
const PREDICATE_TYPES: Record<string, string> = {
  custom: 'https://cosign.sigstore.dev/attestation/v1',
  cyclonedx: 'https://cyclonedx.org/bom',
  link: 'https://in-toto.io/Link/v1',
  openvex: 'https://openvex.dev/ns',
  slsaprovenance: 'https://slsa.dev/provenance/v0.2',
  slsaprovenance02: 'https://slsa.dev/provenance/v0.2',
  slsaprovenance1: 'https://slsa.dev/provenance/v1',
  spdx: 'https://spdx.dev/Document',
  spdxjson: 'https://spdx.dev/Document',
  vuln: 'https://cosign.sigstore.dev/attestation/vuln/v1',
};

/** The verifier of the rule at `at`, or `undefined` if the rule demands nothing. Throws an `OptionError`. */
export async function loadVerifier(
  options: VerifierOptions,
  at: OptionPath,
  { directory }: Pick<Site, 'directory'>,
): Promise<Verifier | undefined> {
  const { attestations = [], sameRepository = false } = options;
  const ruleSigners = await loadSigners(options, at, directory);
  const demands: Demand[] = ruleSigners ? [{ type: SIGNATURE_TYPE, whyNotTrusted: ruleSigners, sameRepository }] : [];

  for (const [index, attestation] of attestations.entries()) {
    const place = [...at, 'attestations', index];
    const whyNotTrusted = (await loadSigners(attestation, place, directory)) ?? ruleSigners;
    if (!whyNotTrusted) throw new OptionError(place, 'has no signer; give it or its rule keys or keyless');
    const type = predicateTypeOf(attestation, place);
    demands.push({ type, whyNotTrusted, sameRepository, conditions: await conditionsOf(attestation, place) });
  }

  if (demands.length === 0) {
    if (sameRepository) throw new OptionError([...at, 'sameRepository'], 'needs a signer; add keys or keyless');
    return undefined;
  }
  return {
    examine: (repository, image) => examine(demands, repository, image),
    judge: (evidence, image) => evidence.shortfall ?? judgeConditions(demands, evidence, image),
  };
}

function predicateTypeOf({ predicateType }: AttestationOptions, at: OptionPath): string {
  const type = own(PREDICATE_TYPES, predicateType) ?? predicateType;
  if (URL.canParse(type)) return type;
  throw new OptionError(
    [...at, 'predicateType'],
    `must be a URI, or one of ${Object.keys(PREDICATE_TYPES).join(', ')}`,
  );
}

async function conditionsOf({ conditions }: AttestationOptions, at: OptionPath): Promise<Demand['conditions']> {
  if (!conditions) return undefined;
  const { compileConditions } = await import('./conditions.js');
  return compileConditions(conditions, [...at, 'conditions']);
}

/** The statements met their conditions when they were read, but a condition may depend on the time. */
function judgeConditions(demands: Demand[], { statements }: Evidence, image: PinnedImage): Shortfall | undefined {
  for (const [index, { type, conditions }] of demands.entries()) {
    if (!conditions?.dependOnTime) continue;
    const candidates = statements[index]!;
    if (candidates.some((statement) => conditions.firstUnmet(statement, image) === undefined)) continue;
    return unmetCondition(type, conditions.firstUnmet(candidates[0]!, image)!);
  }
  return undefined;
}
