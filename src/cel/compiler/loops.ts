// The macros that loop over a list or a map, with one variable or with two.
import { fail, spend } from '../budget.js';
import { absorbed, CompileError, NO_OVERLOAD, type CelError } from '../errors.js';
import { sortedBy } from '../functions/lists.js';
import type { Call, Node } from '../syntax/tree.js';
import { ORDERED_TYPES, typeOf, type CelMap, type Value } from '../values.js';
import type { Code, Frame, Run, Scope } from './code.js';
import { checkedKey } from './literals.js';
import { compileCondition, type Condition } from './logic.js';
import { declareLocal } from './names.js';
import { BOOL, describe, DYN, INT, listOf, mapOf, mayBe, memberOf, type Type } from './types.js';

/** What a turn costs besides its body. Kubernetes charges about as much for keeping the result so far. */
const TURN_STEPS = 3;

/** The part that all loops share. */
interface Loop {
  /** The type of the first variable. */
  firstType: Type;
  /** Evaluates the list or map, and gives an item for each turn. */
  itemsOf: (frame: Frame) => Value[];
  /** Charges for a turn and sets its variables. Gives the value of the first. */
  enter: (frame: Frame, item: Value) => Value;
  /** Compiles the last argument as a condition. */
  test: () => Condition;
  /** Compiles the last argument as a value, and the one before it, if there is one, as a filter. */
  mapping: () => { filter: Condition | undefined; body: Code };
}

/** By name and number of arguments: how many of those are variables, and what builds the loop. */
const LOOPS = new Map<string, [variables: 1 | 2, build: (loop: Loop) => Code]>([
  ['all/2', [1, (loop) => search(loop, false)]],
  ['all/3', [2, (loop) => search(loop, false)]],
  ['exists/2', [1, (loop) => search(loop, true)]],
  ['exists/3', [2, (loop) => search(loop, true)]],
  ['exists_one/2', [1, existsOne]],
  ['exists_one/3', [2, existsOne]],
  ['existsOne/3', [2, existsOne]],
  ['filter/2', [1, filterItems]],
  ['map/2', [1, transformList]],
  ['map/3', [1, transformList]],
  ['transformList/3', [2, transformList]],
  ['transformList/4', [2, transformList]],
  ['transformMap/3', [2, transformMap]],
  ['transformMap/4', [2, transformMap]],
  ['transformMapEntry/3', [2, transformMapEntry]],
  ['transformMapEntry/4', [2, transformMapEntry]],
  ['sortBy/2', [1, sortBy]],
]);

export const isLoop = ({ name, args }: Call): boolean => LOOPS.has(`${name}/${args.length}`);

/** Gives `undefined` for a method that is no loop. */
export function compileLoop({ name, receiver, args }: Call, scope: Scope): Code | undefined {
  const [count, build] = LOOPS.get(`${name}/${args.length}`) ?? [];
  if (!build) return undefined;
  const range = scope.compile(receiver!);
  if (!mayBe(range.type, 'list') && !mayBe(range.type, 'map')) {
    throw new CompileError(`${name} cannot be applied to ${describe(range.type)}`);
  }
  const { bindings, ...turns } = (count === 1 ? overItems : overEntries)(range, args, scope);
  const [last, filter] = args.slice(count).reverse();
  return build({
    ...turns,
    test: () => compileCondition(last!, scope, bindings),
    mapping: () => ({
      filter: filter && compileCondition(filter, scope, bindings),
      body: scope.compile(last!, bindings),
    }),
  });
}

type Turns = Omit<Loop, 'test' | 'mapping'> & { bindings: [string, Code][] };

/** The variable is an item of a list, or a key of a map. */
function overItems({ type, run }: Code, [name]: Node[], scope: Scope): Turns {
  const firstType = type.name === 'list' ? memberOf(type) : DYN;
  const { slot, binding } = declareLocal(name, firstType, scope);
  return {
    firstType,
    bindings: [binding],
    itemsOf(frame) {
      spend(1);
      const range = run(frame);
      if (Array.isArray(range)) return range;
      if (!(range instanceof Map)) fail(`got 'types.${goNameOf(range)}', expected iterable type`);
      spend(range.size / 10);
      return [...range.keys()];
    },
    enter({ slots }, item) {
      spend(TURN_STEPS);
      slots[slot] = item;
      return item;
    },
  };
}

const goNameOf = (value: Value): string =>
  typeOf(value)
    .replace('_type', '')
    .replace(/^./, (letter) => letter.toUpperCase());

/** The variables are an index and an item of a list, or a key and a value of a map. */
function overEntries({ type, run }: Code, [keyName, valueName]: Node[], scope: Scope): Turns {
  const firstType = type.name === 'list' ? INT : DYN;
  const key = declareLocal(keyName, firstType, scope);
  const value = declareLocal(valueName, memberOf(type), scope);
  return {
    firstType,
    bindings: [key.binding, value.binding],
    itemsOf(frame) {
      const range = run(frame);
      if (!Array.isArray(range) && !(range instanceof Map)) fail(NO_OVERLOAD);
      spend(1 + (Array.isArray(range) ? range.length : range.size));
      return Array.isArray(range) ? range.map((item, index) => [BigInt(index), item]) : [...range];
    },
    enter({ slots }, item) {
      spend(TURN_STEPS);
      const entry = item as [Value, Value];
      slots[key.slot] = entry[0];
      slots[value.slot] = entry[1];
      return entry[0];
    },
  };
}

/** `exists` ends at the first true and `all` at the first false. Like `||` and `&&`, they then absorb other errors. */
function search({ itemsOf, enter, test }: Loop, decisive: boolean): Code {
  const condition = test();
  const run: Run = (frame) => {
    let firstError: CelError | undefined;
    for (const item of itemsOf(frame)) {
      // This stays outside the `try`, so that a spent budget ends the loop.
      enter(frame, item);
      try {
        if (condition(frame) === decisive) return decisive;
      } catch (error) {
        const celError = absorbed(error);
        firstError ??= celError;
      }
    }
    if (firstError) throw firstError;
    return !decisive;
  };
  return { type: BOOL, run };
}

/** Runs every turn, and lists what `result` gives for those that pass the filter. It gets the first variable. */
function collector<T>(
  { itemsOf, enter }: Loop,
  filter: Condition | undefined,
  result: (frame: Frame, first: Value) => T,
): (frame: Frame) => T[] {
  return (frame) => {
    const results: T[] = [];
    for (const item of itemsOf(frame)) {
      const first = enter(frame, item);
      if (!filter || filter(frame)) results.push(result(frame, first));
    }
    return results;
  };
}

function filterItems(loop: Loop): Code {
  return { type: listOf(loop.firstType), run: collector(loop, loop.test(), (_frame, item) => item) };
}

function existsOne(loop: Loop): Code {
  const matchesOf = collector(loop, loop.test(), () => true);
  return { type: BOOL, run: (frame) => matchesOf(frame).length === 1 };
}

function transformList(loop: Loop): Code {
  const { filter, body } = loop.mapping();
  return { type: listOf(body.type), run: collector(loop, filter, body.run) };
}

function transformMap(loop: Loop): Code {
  const { filter, body } = loop.mapping();
  const entriesOf = collector(loop, filter, (frame, key): [Value, Value] => [checkedKey(key), body.run(frame)]);
  return { type: mapOf(body.type), run: (frame) => new Map(entriesOf(frame)) };
}

function transformMapEntry(loop: Loop): Code {
  const { filter, body } = loop.mapping();
  if (!mayBe(body.type, 'map')) throw new CompileError(`transformMapEntry must give a map, not ${describe(body.type)}`);
  const mapsOf = collector(loop, filter, body.run);
  return { type: mapOf(memberOf(body.type)), run: (frame) => merge(mapsOf(frame)) };
}

function merge(maps: Value[]): CelMap {
  const merged: CelMap = new Map();
  for (const map of maps) {
    if (!(map instanceof Map)) fail(NO_OVERLOAD);
    spend(map.size);
    for (const [key, value] of map) {
      if (merged.has(key)) fail(`insert failed: key ${key as string} already exists`);
      merged.set(checkedKey(key), value);
    }
  }
  return merged;
}

function sortBy(loop: Loop): Code {
  const { body } = loop.mapping();
  if (!ORDERED_TYPES.some((name) => mayBe(body.type, name))) {
    throw new CompileError(`sortBy cannot order by ${describe(body.type)}`);
  }
  const keyedOf = collector(loop, undefined, (frame, item) => ({ item, key: body.run(frame) }));
  const run: Run = (frame) => sortedBy(keyedOf(frame), ({ key }) => key).map(({ item }) => item);
  return { type: listOf(loop.firstType), run };
}
