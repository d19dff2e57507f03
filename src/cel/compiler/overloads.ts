// Finds the functions of a dialect by name, from the signatures in its tables.
import { ACCESS } from '../access.js';
import { librariesOf, type Dialect } from '../functions/libraries.js';
import type { Functions, Value } from '../values.js';

export interface Overload {
  /** The receiver's type first. */
  parameters: string[];
  result: string;
  apply: (...args: Value[]) => Value;
  /** Whether a call is charged for the size of its arguments and result. */
  readsAll: boolean;
}

/** Overloads by name and number of operands, such as `.split/2`. */
type Catalogue = Map<string, Overload[]>;

/** One for each dialect that has been used. */
const catalogues = new Map<Functions[], Catalogue>();

/** A method's name starts with a dot, and its receiver counts as an operand. */
export function overloadsOf(name: string, operands: number, dialect: Dialect): Overload[] {
  const tables = librariesOf(dialect);
  if (!catalogues.has(tables)) catalogues.set(tables, catalogueOf([ACCESS, ...tables]));
  return catalogues.get(tables)!.get(`${name}/${operands}`) ?? [];
}

function catalogueOf(tables: Functions[]): Catalogue {
  const catalogue: Catalogue = new Map();
  for (const table of tables) {
    for (const [signature, apply] of Object.entries(table)) {
      const [, receiver, name = '', list = '', result = ''] = /^(\w+(?=\.))?(.+)\((.*)\): (\w+)$/.exec(signature)!;
      const parameters = [receiver ?? '', ...list.split(', ')].filter(Boolean);
      const key = `${name.replace('::', '.')}/${parameters.length}`;
      const overload = { parameters, result, apply: apply as Overload['apply'], readsAll: table !== ACCESS };
      catalogue.set(key, [...(catalogue.get(key) ?? []), overload]);
    }
  }
  return catalogue;
}
