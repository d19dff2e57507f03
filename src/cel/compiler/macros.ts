// Macros: calls that bind a name, or that do not evaluate each of their arguments once.
import { fail, LIGHT_STEP, spend } from '../budget.js';
import { absorbed, CompileError, NO_OVERLOAD, OverBudget } from '../errors.js';
import type { Call } from '../syntax/tree.js';
import { Optional, typeOf, type Value } from '../values.js';
import type { Code, Run, Scope } from './code.js';
import { compileHas } from './fields.js';
import { compileLoop } from './loops.js';
import { declareLocal, globalNameOf } from './names.js';
import { describe, DYN, eitherOf, mayBe, memberOf, optionalOf } from './types.js';

/** The methods that are macros but no loops, by name and number of arguments. */
const LAZY_METHODS = new Map([
  ['bind/3', compileBind],
  ['or/1', compileFallback],
  ['orValue/1', compileFallback],
  ['optMap/2', compileOptionalMapping],
  ['optFlatMap/2', compileOptionalMapping],
]);

export const isLazy = ({ name, args }: Call): boolean => LAZY_METHODS.has(`${name}/${args.length}`);

/** Gives `undefined` for a call that is no macro. */
export function compileMacro(node: Call, scope: Scope): Code | undefined {
  const { name, receiver, args } = node;
  if (!receiver) return name === 'has' ? compileHas(node, scope) : undefined;
  if (name === 'bind' && globalNameOf(receiver, scope) !== 'cel') return undefined;
  const compileMethod = LAZY_METHODS.get(`${name}/${args.length}`) ?? compileLoop;
  return compileMethod(node, scope);
}

/** `cel.bind(name, value, body)`. The value is evaluated when it is first read, so its error counts only then. */
function compileBind({ args }: Call, scope: Scope): Code {
  if (scope.unit.declarations.runsInApiServer) throw new CompileError('Kubernetes has no cel.bind(); repeat the value');
  const { type, run: evaluate } = scope.compile(args[1]!);
  const { slot, binding } = declareLocal(args[0], type, scope);
  const read: Run = (frame) => {
    let value = frame.slots[slot];
    if (value === undefined) {
      value = evaluate(frame);
      frame.slots[slot] = value;
    }
    return value;
  };
  const { type: result, run: body } = scope.compile(args[2]!, [[binding[0], { type, run: read }]]);
  const run: Run = (frame) => {
    spend(LIGHT_STEP);
    frame.slots[slot] = undefined;
    return body(frame);
  };
  return { type: result, run };
}

/** `a.or(b)` and `a.orValue(b)`. As in Kubernetes, both pass on an `a` that is no optional. */
function compileFallback({ name, receiver, args }: Call, scope: Scope): Code {
  const first = scope.compile(receiver!);
  const { type: fallbackType, run: fallback } = scope.compile(args[0]!);
  const unwraps = name === 'orValue';
  const isKyvernos = unwraps && scope.unit.declarations.dialect === 'kyverno';
  const evaluate = isKyvernos ? noneOnError(first.run) : first.run;
  const run: Run = (frame) => {
    spend(1);
    const value = evaluate(frame);
    if (!(value instanceof Optional)) return value;
    const { content } = value;
    if (content === undefined) return fallback(frame);
    return unwraps ? content : value;
  };
  const firstType = unwraps && first.type.name === 'optional_type' ? memberOf(first.type) : first.type;
  return { type: isKyvernos ? DYN : eitherOf([firstType, fallbackType]), run };
}

function noneOnError(run: Run): Run {
  return (frame) => {
    try {
      return run(frame);
    } catch (error) {
      // Otherwise an object could get the fallback by being large.
      if (absorbed(error) instanceof OverBudget) throw error;
      return Optional.none();
    }
  };
}

/** `a.optMap(name, value)` and `a.optFlatMap(name, optional)`. */
function compileOptionalMapping({ name, receiver, args }: Call, scope: Scope): Code {
  const { type, run: evaluate } = scope.compile(receiver!);
  if (!mayBe(type, 'optional_type')) throw new CompileError(`${name} cannot be applied to ${describe(type)}`);
  const { slot, binding } = declareLocal(args[0], memberOf(type), scope);
  const { type: bodyType, run: body } = scope.compile(args[1]!, [binding]);
  const wraps = name === 'optMap';
  const run: Run = (frame): Value => {
    spend(1);
    const optional = evaluate(frame);
    if (!(optional instanceof Optional)) fail(`${NO_OVERLOAD}: hasValue(${typeOf(optional)})`);
    const { content } = optional;
    if (content === undefined) return optional;
    frame.slots[slot] = content;
    return wraps ? Optional.of(body(frame)) : body(frame);
  };
  return { type: wraps ? optionalOf(bodyType) : eitherOf([optionalOf(DYN), bodyType]), run };
}
