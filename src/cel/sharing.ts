// Lets policies that have the same expression compute it once for each object. Sharing never shows: a result is reused
// only if all that it was computed from is the very same, and the policy is charged as if it had computed it.
import { spend, stepsOf } from './budget.js';
import type { Frame, Run } from './compiler/code.js';
import { attempt, CelError } from './errors.js';
import type { Value } from './values.js';

/** Stands for all expressions that mean the same. */
interface Twins {
  count: number;
}

interface VariableRead {
  name: string;
  /** Is `undefined` for an error, so that no later read gives the same. */
  value: Value | undefined;
}

/** What an evaluation gave, and what that depended on. */
interface Memo {
  result: Value | CelError;
  steps: number;
  globals: (Value | undefined)[];
  /** In the order in which they were first read. */
  variables: VariableRead[];
}

/** The references are weak, so that the expressions of a replaced configuration are forgotten. */
const twinsByMeaning = new Map<string, WeakRef<Twins>>();
const forgotten = new FinalizationRegistry<string>((meaning) => {
  if (!twinsByMeaning.get(meaning)?.deref()) twinsByMeaning.delete(meaning);
});

function twinsOf(meaning: string): Twins {
  let twins = twinsByMeaning.get(meaning)?.deref();
  if (!twins) {
    twins = { count: 0 };
    twinsByMeaning.set(meaning, new WeakRef(twins));
    forgotten.register(twins, meaning);
  }
  return twins;
}

/** Only the memos for the latest object are kept. A memo is stored whole or not at all, whenever a turn is stopped. */
let latest = { object: null as Value, memos: new Map<Twins, Memo>() };

function memosFor({ globals }: Frame): Map<Twins, Memo> {
  const object = globals.object ?? globals.oldObject ?? null;
  if (object !== null && object !== latest.object) latest = { object, memos: new Map() };
  return latest.memos;
}

/**
 * Wraps `run`, which must depend only on the named globals and on variables. All that have one `meaning` share their
 * results. An expression without a twin just runs.
 */
export function shared(meaning: string, globalNames: string[], run: Run): Run {
  const twins = twinsOf(meaning);
  twins.count++;
  return (frame) => {
    if (twins.count === 1) return run(frame);
    const memos = memosFor(frame);
    let memo = memos.get(twins);
    if (memo && holdsFor(memo, frame, globalNames)) {
      spend(memo.steps);
    } else {
      memo = record(run, frame, globalNames);
      memos.set(twins, memo);
    }
    if (memo.result instanceof CelError) throw memo.result;
    return memo.result;
  };
}

function record(run: Run, frame: Frame, globalNames: string[]): Memo {
  const variables: Memo['variables'] = [];
  const variable = (name: string): Value => {
    if (variables.some((read) => read.name === name)) return frame.variable(name);
    const read: VariableRead = { name, value: undefined };
    variables.push(read);
    read.value = frame.variable(name);
    return read.value;
  };
  const { globals, slots } = frame;
  const { value: result, steps } = stepsOf(() => attempt(() => run({ globals, variable, slots })));
  return { result, steps, globals: globalNames.map((name) => globals[name]), variables };
}

/** Reads the variables just as the evaluation would, so that the policy pays for those and no others. */
function holdsFor({ globals, variables }: Memo, frame: Frame, globalNames: string[]): boolean {
  return (
    globalNames.every((name, index) => Object.is(frame.globals[name], globals[index])) &&
    variables.every(({ name, value }) =>
      Object.is(
        attempt(() => frame.variable(name)),
        value,
      ),
    )
  );
}
