// Prints a parsed expression as one that the library evaluates the way Kubernetes does, or refuses it. The library
// keeps parsing, scopes, logic and loops; every other operator and function becomes a call into `functions.ts`.
import type { ASTNode } from '@marcbachmann/cel-js';
import { plural } from '../base/text.js';
import { CompileError } from './errors.js';
import { checkFormat } from './format.js';
import { isFunction } from './functions.js';
import { IMPURE_FUNCTIONS, refusalOf, type ImpureCall } from './libraries.js';
import { precompile } from './regex.js';
import type { Value } from './values.js';

/** What an expression may refer to. */
export interface Declarations {
  globals: string[];
  /** The names under `variables`. */
  variables: string[];
  /** Whose CEL this is. The default is Kubernetes'. Kyverno's is more lenient: its `orValue` also absorbs an error. */
  dialect?: 'kubernetes' | 'kyverno';
  /** Set for a namespaced policy of Kyverno, whose `resource.Get` and `resource.List` take no namespace. */
  namespaced?: boolean;
  /** Whether it may use the literals `Object{…}` and `JSONPatch{…}`, as a mutation may. */
  structs?: boolean;
}

const MAX_DEPTH = 250;
const TYPES = 'bool bytes double int list map null_type optional_type string type uint'.split(' ');
const REQUEST_FIELDS =
  'dryRun kind name namespace operation options requestKind requestResource requestSubResource resource subResource userInfo'.split(
    ' ',
  );
const RELATIONS = ['<', '<=', '>', '>=', 'in'];
const BOOLEAN_OPERATORS = [...RELATIONS, '==', '!=', '&&', '||', '!_'];
const MAPPINGS = ['map', 'optMap', 'optFlatMap'];
const STRINGS_AND_COMMENTS = /("""|'''|"|')(?:\\.|[^\\])*?\1|\/\/[^\n]*/gs;

const MISSING_GLOBALS = new Map([
  ['authorizer', 'usher does not support authorizer; leave this policy to the API server'],
  ['params', 'params needs a spec.paramKind'],
  ['variables', 'write variables.NAME, and not in matchConditions'],
]);

function call(name: string, ...args: string[]): string {
  if (isFunction(name, args.length)) return `call("${name}/${args.length}", [${args.join(', ')}])`;
  const count = args.length - Number(name.startsWith('.'));
  throw new CompileError(`usher has no function ${name}() that takes ${plural(count, 'argument')}`);
}

const bind = (name: string, value: string, body: string): string => `cel.bind(${name}, ${value}, ${body})`;
/** A policy's own names get a prefix, so that they cannot meet the library's or the `it` of a rewrite. */
const local = (name: string): string => `local_${name}`;

export class Rewriter {
  /** The globals that were read, and `request.FIELD` for the fields of the request. */
  readonly reads = new Set<string>();
  readonly impureCalls: ImpureCall[] = [];
  readonly #declarations: Declarations;
  readonly #locals: string[] = [];
  #depth = 0;

  constructor(declarations: Declarations) {
    this.#declarations = declarations;
  }

  print = (node: ASTNode): string => {
    // The parser limits nesting, but not a chain such as `a + b + c`.
    if (++this.#depth > MAX_DEPTH)
      throw new CompileError(`is over ${MAX_DEPTH} operations deep; move parts into variables`);
    const text = this.#node(node);
    this.#depth--;
    return text;
  };

  #node(node: ASTNode): string {
    const { print } = this;
    switch (node.op) {
      case 'value':
        return literal(node);
      case 'id':
        return this.#identifier(node.args);
      case '.':
      case '.?':
        return this.#select(node.op, ...node.args);
      case 'call':
        return this.#function(...node.args);
      case 'rcall':
        return this.#method(...node.args);
      case 'list':
        return `[${node.args.map(print).join(', ')}]`;
      case 'map':
        return call('#map', `[${node.args.map((entry) => `[${entry.map(print).join(', ')}]`).join(', ')}]`);
      case '?:':
        return `(${this.#condition(node.args[0])} ? ${print(node.args[1])} : ${print(node.args[2])})`;
      case '||':
      case '&&':
        return `(${node.args.map((each) => this.#condition(each)).join(` ${node.op} `)})`;
      case '!_':
        return `(!${this.#condition(node.args)})`;
      case '-_':
        return call(node.op, print(node.args));
      default:
        if (node.op === '==' || node.op === '!=') checkPrecedence(...node.args);
        return call(node.op, ...node.args.map(print));
    }
  }

  /** The library would object to a value that is no bool too, but slowly and outside the budget. */
  #condition(node: ASTNode): string {
    const isBool = BOOLEAN_OPERATORS.includes(node.op) || (node.op === 'call' && node.args[0] === 'has');
    return isBool ? this.print(node) : call('#condition', this.print(node));
  }

  /** The name in `node`, unless it is none or belongs to a loop. */
  #globalName(node: ASTNode): string | undefined {
    return node.op === 'id' && !this.#locals.includes(node.args) ? node.args : undefined;
  }

  #identifier(name: string): string {
    if (this.#locals.includes(name)) return local(name);
    if (TYPES.includes(name)) return call('#type', `"${name}"`);
    const { globals } = this.#declarations;
    if (!globals.includes(name)) {
      throw new CompileError(MISSING_GLOBALS.get(name) ?? `${name} is not defined; use one of: ${globals.join(', ')}`);
    }
    this.reads.add(name);
    return name;
  }

  #select(op: '.' | '.?' | 'has', operand: ASTNode, field: string): string {
    const owner = this.#globalName(operand);
    if (owner === 'variables') {
      if (!this.#declarations.variables.includes(field)) {
        throw new CompileError(
          `variables.${field} is not defined here; it must come earlier, and not in matchConditions`,
        );
      }
      this.reads.add(`variables.${field}`);
      const value = call('#variable', 'variables', `"${field}"`);
      return op === '.' ? value : op === '.?' ? call('optional.of', value) : bind('it', value, 'true');
    }
    if (owner === 'request') {
      if (!REQUEST_FIELDS.includes(field)) {
        throw new CompileError(`request has no field ${field}; use one of: ${REQUEST_FIELDS.join(', ')}`);
      }
      this.reads.add(`request.${field}`);
    }
    return call({ '.': '[]', '.?': '[?]', has: '#has' }[op], this.print(operand), `"${field}"`);
  }

  #function(name: string, args: ASTNode[]): string {
    const [first, second] = args;
    if (name === 'matches') checkPattern(second);
    if (name !== 'has') return this.#call(name, args);
    if (first?.op !== '.' || second)
      throw new CompileError("has() takes one field, as in has(a.b); for a key write 'b' in a");
    return this.#select('has', ...first.args);
  }

  #method(name: string, receiver: ASTNode, args: ASTNode[]): string {
    const namespace = this.#globalName(receiver);
    if (namespace && !this.#declarations.globals.includes(namespace) && !MISSING_GLOBALS.has(namespace)) {
      return this.#call(`${namespace}.${name}`, args);
    }
    if (['matches', 'find', 'findAll'].includes(name)) checkPattern(args[0]);
    if (name === 'format') {
      if (typeof receiver.args !== 'string' || receiver.op !== 'value')
        throw new CompileError('format() needs a literal template');
      checkFormat(receiver.args);
    }
    const target = this.print(receiver);
    return this.#macro(name, target, args) ?? this.#call(`.${name}`, args, target);
  }

  /** A call that the policy spells out. Its dialect says which functions there are. */
  #call(name: string, args: ASTNode[], ...receiver: string[]): string {
    const arity = receiver.length + args.length;
    if (!isFunction(name, arity, this.#declarations)) {
      throw new CompileError(
        refusalOf(name, this.#declarations) ??
          `usher has no function ${name}() that takes ${plural(args.length, 'argument')}`,
      );
    }
    if (IMPURE_FUNCTIONS.has(name)) {
      const literals = args.map((node) => (node.op === 'value' ? (node.args as Value) : undefined));
      this.impureCalls.push({ name, literals });
    }
    return `call("${name}/${arity}", [${[...receiver, ...args.map(this.print)].join(', ')}])`;
  }

  #macro(name: string, target: string, args: ASTNode[]): string | undefined {
    switch (`${name}/${args.length}`) {
      case 'all/2':
      case 'exists/2':
      case 'exists_one/2':
      case 'filter/2':
      case 'map/2':
      case 'map/3': {
        const [[item], bodies] = this.#scoped(name, args, 1);
        return `${call('#range', target)}.${name}(${item}, ${bodies.map((body) => call('#turn', body)).join(', ')})`;
      }
      case 'all/3':
      case 'exists/3':
        return this.#overEntries(name, target, args);
      case 'exists_one/3':
      case 'existsOne/3':
        return this.#overEntries('exists_one', target, args);
      case 'transformList/3':
      case 'transformList/4':
        return this.#overEntries('map', target, args);
      case 'transformMap/3':
      case 'transformMap/4':
        return call(
          '#map',
          this.#overEntries('map', target, args, (key, body) => `[${key}, ${body}]`),
        );
      case 'transformMapEntry/3':
      case 'transformMapEntry/4':
        return call('#merge', this.#overEntries('map', target, args));
      case 'or/1':
      case 'orValue/1': {
        const present = name === 'or' ? call('dyn', 'it') : call('#unwrap', 'it');
        return bind('it', target, `(${call('#isNone', 'it')} ? ${this.print(args[0]!)} : ${present})`);
      }
      case 'optMap/2':
      case 'optFlatMap/2': {
        const [[item = ''], [body = '']] = this.#scoped(name, args, 1);
        const result = bind(item, call('.value', 'it'), name === 'optMap' ? call('optional.of', body) : body);
        return bind('it', target, `(${call('.hasValue', 'it')} ? ${result} : ${call('optional.none')})`);
      }
      default:
        return undefined;
    }
  }

  /** A loop with two variables, as the library's loop over pairs. */
  #overEntries(loop: string, target: string, args: ASTNode[], wrap?: (key: string, body: string) => string): string {
    const [[key = '', value = ''], bodies] = this.#scoped(loop, args, 2);
    if (wrap) bodies.push(wrap(key, bodies.pop()!));
    const turn = (body: string): string =>
      call('#turn', bind(key, call('[]', 'it', '0'), bind(value, call('[]', 'it', '1'), body)));
    return `${call('#entries', target)}.${loop}(it, ${bodies.map(turn).join(', ')})`;
  }

  /** Takes the first `count` arguments for names, and prints the others with those in scope. */
  #scoped(macro: string, args: ASTNode[], count: number): [names: string[], bodies: string[]] {
    const names = args.slice(0, count).map((node) => {
      if (node.op !== 'id') throw new CompileError('the variable of a loop must be a plain name');
      return node.args;
    });
    this.#locals.push(...names);
    const result = MAPPINGS.includes(macro) ? args.at(-1) : undefined;
    const bodies = args.slice(count).map((node) => (node === result ? this.print(node) : this.#condition(node)));
    this.#locals.length -= count;
    return [names.map(local), bodies];
  }
}

function literal({ input, start, end, args: value }: ASTNode): string {
  const text = input.slice(start, end);
  if (value instanceof Uint8Array && /[\u0080-\uffff]/.test(text)) {
    throw new CompileError(`write ${text} with \\x escapes, or as bytes(${text.slice(1)})`);
  }
  return text;
}

function checkPattern(node: ASTNode | undefined): void {
  if (node?.op === 'value' && typeof node.args === 'string') precompile(node.args);
}

/** Kubernetes reads `a == b < c` from left to right, but the library as `a == (b < c)`. */
function checkPrecedence(left: ASTNode, right: ASTNode): void {
  if (!RELATIONS.includes(right.op)) return;
  // The tree does not record parentheses, so count those that are open between the two operators.
  const code = left.input.replace(STRINGS_AND_COMMENTS, (text) => ' '.repeat(text.length));
  const operatorAfter = ({ end }: ASTNode): number => end + code.slice(end).search(/[^\s)]/);
  const between = code.slice(operatorAfter(left), operatorAfter((right.args as ASTNode[])[0]!));
  if (between.split('(').length === between.split(')').length) {
    throw new CompileError(`add parentheses to show whether the comparison or the "${right.op}" after it comes first`);
  }
}
