// The syntax tree of an expression.
import type { Value } from '../values.js';

export type Node =
  Literal | Name | Select | Index | Call | Logic | Not | Choice | ListLiteral | MapLiteral | StructLiteral;

export interface Literal {
  kind: 'literal';
  value: Value;
}

export interface Name {
  kind: 'name';
  name: string;
}

/** `operand.field` or `operand.?field`. */
export interface Select {
  kind: 'select';
  operand: Node;
  field: string;
  isOptional: boolean;
}

/** `operand[key]` or `operand[?key]`. */
export interface Index {
  kind: 'index';
  operand: Node;
  key: Node;
  isOptional: boolean;
}

/** A call of a function, a method or a macro. An operator such as `+` is one too; the unary minus is `-_`. */
export interface Call {
  kind: 'call';
  name: string;
  receiver: Node | undefined;
  args: Node[];
}

/** A chain of one logical operator. */
export interface Logic {
  kind: 'logic';
  operator: '&&' | '||';
  operands: Node[];
}

export interface Not {
  kind: 'not';
  operand: Node;
}

/** `condition ? ifTrue : ifFalse`. */
export interface Choice {
  kind: 'choice';
  condition: Node;
  ifTrue: Node;
  ifFalse: Node;
}

/** A member of a literal. After a `?`, its value is an optional, and the member is left out if that is empty. */
export interface Member {
  value: Node;
  isOptional: boolean;
}

export interface ListLiteral {
  kind: 'list';
  items: Member[];
}

export interface MapLiteral {
  kind: 'map';
  entries: (Member & { key: Node })[];
}

/** `Object.spec{field: value}`. */
export interface StructLiteral {
  kind: 'struct';
  type: string;
  fields: (Member & { name: string })[];
}

/** The text of a name such as `a` or `a.b.c`, if the node is one. */
export function dottedNameOf(node: Node): string | undefined {
  let fields = '';
  let part = node;
  while (part.kind === 'select' && !part.isOptional) {
    fields = `.${part.field}${fields}`;
    part = part.operand;
  }
  return part.kind === 'name' ? part.name + fields : undefined;
}

/** The text of a string literal, if the node is one. */
export function stringOf(node: Node | undefined): string | undefined {
  return node?.kind === 'literal' && typeof node.value === 'string' ? node.value : undefined;
}
