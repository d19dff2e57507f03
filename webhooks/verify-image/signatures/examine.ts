// Reads each format once, for all that a rule demands of an image.
import { Allowance, LimitError } from './allowance.js';
import { FORMATS, type Format } from './formats.js';
import { Search, type Demand } from './search.js';
import type { Evidence, PinnedImage, Repository } from './types.js';

export async function examine(demands: Demand[], repository: Repository, image: PinnedImage): Promise<Evidence> {
  const searches = demands.map((demand) => new Search(demand, image));
  const outages = new Map<Search, unknown>();
  for (const format of FORMATS) {
    const served = searches.filter((search) => search.isOpen && format.holds(search.demand.type));
    if (served.length === 0) continue;
    try {
      await read(format, served, new Allowance(repository), image);
    } catch (error) {
      // Go on, since another format may still hold what is needed.
      for (const search of served) if (!outages.has(search)) outages.set(search, error);
    }
  }

  const unmet = searches.filter((search) => !search.isMet);
  // What is missing with all formats read is a denial, whatever an outage hid from the other searches.
  const missing = unmet.find((search) => !outages.has(search));
  if (missing) return { shortfall: missing.shortfall, statements: [], bytes: 0 };
  if (unmet[0]) throw outages.get(unmet[0]);
  return {
    statements: searches.map(({ statements }) => statements),
    bytes: searches.reduce((sum, { bytes }) => sum + bytes, 0),
  };
}

async function read(format: Format, searches: Search[], allowance: Allowance, image: PinnedImage): Promise<void> {
  const open = (): Search[] => searches.filter((search) => search.isOpen);
  const wanted = (): string[] => open().map(({ demand }) => demand.type);
  let excess: string | undefined;
  try {
    for await (const signed of format.read(allowance, image.digest, wanted)) {
      allowance.countSignature();
      for (const search of open()) await search.consider(signed, allowance);
      if (open().length === 0) return;
    }
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    excess = error.message;
  }
  excess ??= allowance.oversized;
  for (const search of searches) {
    if (excess) search.note('over-limit', `it has ${excess}, so not all were read; remove those that are not needed`);
    if (allowance.sawMalformed) search.note('invalid', 'an attachment is malformed or missing');
  }
}
