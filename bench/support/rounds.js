import { median, withLab } from './lab.js';

/** With `--smoke`, each step does a small part of its work. That shows that it runs, but its figures mean nothing. */
export const IS_SMOKE_RUN = process.argv.includes('--smoke');

/** A count of reviews or objects: as given, or a twentieth of it in a smoke run. */
export const scaled = (count) => (IS_SMOKE_RUN ? Math.ceil(count / 20) : count);

/**
 * The rounds for servers whose costs are close. One round's ratio can be off by a third, so there are many. They are
 * short, because V8 shrinks the young generation of a process that has waited for about 4 s, and its next round then
 * costs a tenth more. The first and the last contender wait longest, so a ratio's baseline belongs in between.
 */
export const CLOSE_RACE = { warmUp: 12_000, rounds: 15, amount: 2000 };

/** These cost several times as much as the others. They get a third of the reviews, so every turn is about as long. */
const SLOW = ['Pepr', 'OPA'];

/** Makes a contender for `interleave` of each server, under its name. Each sends `body` to its server with h2load. */
export function contendersOf(lab, servers, route, body, connections) {
  const contenders = {};
  for (const [name, server] of Object.entries(servers)) {
    contenders[name] = (amount) =>
      lab.load(server, route, body, SLOW.includes(name) ? Math.ceil(amount / 3) : amount, connections);
  }
  return contenders;
}

/**
 * Runs every contender once to warm up, then in turn for several rounds. The machine's speed drifts, so the function
 * that it returns takes a figure within each round, and gives the median of those.
 */
export async function interleave(contenders, { warmUp, rounds, amount }) {
  const order = Object.entries(contenders);
  const results = [];
  for (const count of [warmUp, ...Array(scaled(rounds)).fill(amount)]) {
    const round = {};
    for (const [name, run] of order) round[name] = await run(scaled(count));
    results.push(round);
    // Reverse the order, so that no contender always runs while the same neighbour still collects its garbage.
    order.reverse();
  }
  return (figure) => median(results.slice(1).map(figure));
}

/** How often a race is run, each time with new processes. Two with one configuration can differ by a tenth for life. */
const HEATS = 3;

/** Calls `runHeat` several times, each with a new lab, and gives the results. */
export async function inHeats(runHeat) {
  const results = [];
  while (results.length < scaled(HEATS)) results.push(await withLab(runHeat));
  return results;
}

/**
 * Joins what `interleave` gave in each heat. The function that it returns takes a figure in each heat, and gives their
 * median as `value` and their `range`, to be spread into a row.
 */
export function acrossHeats(heats) {
  return (figure) => {
    const values = heats.map((over) => over(figure));
    return { value: median(values), range: [Math.min(...values), Math.max(...values)] };
  };
}
