// Parses an expression by recursive descent. Each method reads one rule of the grammar in the CEL language definition.
import { CompileError } from '../errors.js';
import { UnsignedInt, type Value } from '../values.js';
import { syntaxError, textValueOf, tokenAt, type Token } from './tokens.js';
import { dottedNameOf, type Logic, type Node } from './tree.js';

/** The deepest nesting, as in Kubernetes. It keeps parsing, compiling and evaluating far from the stack's limit. */
export const MAX_DEPTH = 250;

export const tooDeep = (): CompileError =>
  new CompileError(`is over ${MAX_DEPTH} operations deep; move parts into variables`);

/** The most characters, as in Kubernetes. */
const MAX_LENGTH = 100_000;

/** The operators between two values, from the one that binds least. Each level is read from left to right. */
const OPERATORS = [
  ['==', '!=', '<', '<=', '>', '>=', 'in'],
  ['+', '-'],
  ['*', '/', '%'],
];

const CONSTANTS = new Map(Object.entries({ true: true, false: false, null: null }));
const RESERVED = new Set(
  'as break const continue else for function if import in let loop namespace package return var void while'.split(' '),
);

/** Throws a `CompileError` for a mistake in the syntax. */
export function parse(source: string): Node {
  if (source.length > MAX_LENGTH && [...source].length > MAX_LENGTH) {
    throw new CompileError('is over 100,000 characters long; move parts into variables or parameters');
  }
  return new Parser(source).whole();
}

class Parser {
  readonly #source: string;
  /** The next token, which is not yet taken. */
  #token: Token;
  #depth = 0;

  constructor(source: string) {
    this.#source = source;
    this.#token = tokenAt(source, 0);
  }

  whole(): Node {
    const node = this.#expression();
    if (this.#token.kind !== 'end') throw this.#error('expected an operator, or the end');
    return node;
  }

  #expression(): Node {
    if (++this.#depth > MAX_DEPTH) throw tooDeep();
    let node = this.#logic('||');
    if (this.#takes('?')) {
      const ifTrue = this.#logic('||');
      this.#expect(':');
      node = { kind: 'choice', condition: node, ifTrue, ifFalse: this.#expression() };
    }
    this.#depth--;
    return node;
  }

  #logic(operator: Logic['operator']): Node {
    const operands: Node[] = [];
    do operands.push(operator === '||' ? this.#logic('&&') : this.#binary(0));
    while (this.#takes(operator));
    return operands.length === 1 ? operands[0]! : { kind: 'logic', operator, operands };
  }

  #binary(level: number): Node {
    const operators = OPERATORS[level];
    if (!operators) return this.#unary();
    let node = this.#binary(level + 1);
    while (operators.includes(this.#token.text)) {
      const name = this.#take().text;
      node = { kind: 'call', name, receiver: undefined, args: [node, this.#binary(level + 1)] };
    }
    return node;
  }

  #unary(): Node {
    const operator = this.#token.text;
    if (operator !== '!' && operator !== '-') return this.#member(this.#primary());
    let count = 0;
    while (this.#token.text === operator && !this.#isAtNegativeNumber()) {
      this.#take();
      count++;
    }
    const operand = this.#member(this.#primary());
    // Pairs of one operator cancel out.
    if (count % 2 === 0) return operand;
    return operator === '!'
      ? { kind: 'not', operand }
      : { kind: 'call', name: '-_', receiver: undefined, args: [operand] };
  }

  /** The sign belongs to the literal, since the smallest int has no positive counterpart. */
  #isAtNegativeNumber(): boolean {
    if (this.#token.text !== '-') return false;
    const { kind, text } = tokenAt(this.#source, this.#token.start + 1);
    return kind === 'double' || (kind === 'integer' && !/u$/i.test(text));
  }

  /** Reads the fields, methods and indexes that follow a value. */
  #member(first: Node): Node {
    let node = first;
    for (;;) {
      if (this.#takes('.')) {
        const isOptional = this.#takes('?');
        const name = this.#field();
        node =
          !isOptional && this.#takes('(')
            ? { kind: 'call', name, receiver: node, args: this.#arguments() }
            : { kind: 'select', operand: node, field: name, isOptional };
      } else if (this.#takes('[')) {
        const isOptional = this.#takes('?');
        node = { kind: 'index', operand: node, key: this.#expression(), isOptional };
        this.#expect(']');
      } else if (this.#token.text === '{') {
        node = this.#struct(node);
      } else {
        return node;
      }
    }
  }

  #primary(): Node {
    const { kind, text } = this.#token;
    if (kind === 'string') return { kind: 'literal', value: textValueOf(this.#source, this.#take()) };
    if (kind === 'integer' || kind === 'double' || this.#isAtNegativeNumber()) {
      return { kind: 'literal', value: this.#number() };
    }
    if (CONSTANTS.has(text)) return { kind: 'literal', value: CONSTANTS.get(this.#take().text) ?? null };
    if (this.#takes('(')) {
      const node = this.#expression();
      this.#expect(')');
      return node;
    }
    if (this.#takes('[')) {
      return { kind: 'list', items: this.#members(']', (isOptional) => ({ value: this.#expression(), isOptional })) };
    }
    if (this.#takes('{')) {
      const entries = this.#members('}', (isOptional) => ({
        key: this.#expression(),
        value: this.#afterColon(),
        isOptional,
      }));
      return { kind: 'map', entries };
    }
    return this.#nameOrCall();
  }

  #nameOrCall(): Node {
    // Kubernetes reads `.name` just as `name`.
    this.#takes('.');
    if (this.#token.kind !== 'name') throw this.#error('expected a value');
    if (RESERVED.has(this.#token.text)) throw this.#error(`${this.#token.text} is a reserved word`);
    const name = this.#take().text;
    if (!this.#takes('(')) return { kind: 'name', name };
    return { kind: 'call', name, receiver: undefined, args: this.#arguments() };
  }

  #number(): Value {
    const { start } = this.#token;
    const sign = this.#takes('-') ? -1 : 1;
    const { kind, text } = this.#take();
    if (kind === 'double') {
      if (Number.isFinite(Number(text))) return sign * Number(text);
    } else if (/u$/i.test(text)) {
      const value = BigInt(text.slice(0, -1));
      if (BigInt.asUintN(64, value) === value) return new UnsignedInt(value);
    } else {
      const value = BigInt(sign) * BigInt(text);
      if (BigInt.asIntN(64, value) === value) return value;
    }
    throw syntaxError(this.#source, start, 'this number does not fit in 64 bits');
  }

  #struct(name: Node): Node {
    const type = dottedNameOf(name);
    if (!type) throw this.#error('expected an operator');
    this.#take();
    const fields = this.#members('}', (isOptional) => ({ name: this.#field(), value: this.#afterColon(), isOptional }));
    return { kind: 'struct', type, fields };
  }

  /** Reads the members of a literal, and its closing bracket. A comma may follow the last, or stand alone. */
  #members<T>(closing: string, read: (isOptional: boolean) => T): T[] {
    const members: T[] = [];
    if (this.#takes(',')) {
      this.#expect(closing);
      return members;
    }
    while (this.#token.text !== closing) {
      members.push(read(this.#takes('?')));
      if (!this.#takes(',')) break;
    }
    this.#expect(closing);
    return members;
  }

  #afterColon(): Node {
    this.#expect(':');
    return this.#expression();
  }

  #arguments(): Node[] {
    const args: Node[] = [];
    if (this.#takes(')')) return args;
    do args.push(this.#expression());
    while (this.#takes(','));
    this.#expect(')');
    return args;
  }

  #field(): string {
    if (this.#token.kind === 'field') return this.#take().text.slice(1, -1);
    if (this.#token.kind !== 'name') throw this.#error('expected the name of a field');
    return this.#take().text;
  }

  #take(): Token {
    const taken = this.#token;
    this.#token = tokenAt(this.#source, taken.start + taken.text.length);
    return taken;
  }

  /** Takes the next token if it is this symbol, and says whether it did. */
  #takes(symbol: string): boolean {
    if (this.#token.text !== symbol) return false;
    this.#take();
    return true;
  }

  #expect(symbol: string): void {
    if (!this.#takes(symbol)) throw this.#error(`expected ${symbol}`);
  }

  #error(problem: string): CompileError {
    return syntaxError(this.#source, this.#token.start, problem);
  }
}
