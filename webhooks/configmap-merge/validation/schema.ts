// Schemas are tenant input, and run on the thread that answers the API server. So every step of a validation is
// charged to a budget: references can make a small schema take exponential time, even with linear-time patterns.

import { createRequire } from 'node:module';
import type { _, Ajv, AnySchema, ErrorObject, ValidateFunction } from 'ajv';
import { RE2JS } from 're2js';
import { isRecord, keysOfPointer, messageOf } from '../../../src/sdk.js';
import { canonical } from '../text/canonical.js';
import { outlineOf, SchemaError, type SchemaNode } from './schema-outline.js';

export interface Mismatch {
  path: (string | number)[];
  message: string;
}

/** Either why the schema cannot be used, or a function that finds a value's first mismatch. */
export type Compiled = { error: string } | Usable;

interface Usable {
  error?: undefined;
  match(value: unknown): Mismatch | undefined;
  /** Names the first part of the schema that `match` does not apply, and the fix. Worded like `error`. */
  unapplied?: string;
}

const MAX_CACHED = 64;
/** The budget of one validation: several times what the aws-auth schemas take for a full ConfigMap. */
const MAX_STEPS = 20_000_000;
/** The size of all compiled patterns of a schema. `{1000}` repeats a pattern's instructions a thousand times. */
const MAX_INSTRUCTIONS = 20_000;
const COST_KEYWORD = 'x-usher-cost';

const cache = new Map<string, Compiled>();
let metaSchema: Ajv | undefined;

/** Loads Ajv on first use, since that takes longer than all the rest of `usher check`. */
function loadAjv(): { Ajv: typeof Ajv; _: typeof _ } {
  return createRequire(import.meta.url)('ajv') as ReturnType<typeof loadAjv>;
}

/** For a schema that is being admitted: a keyword that would have no effect is an error. */
export function compileValueSchema(text: string): Compiled {
  const compiled = compileStoredSchema(text);
  return compiled.error === undefined && compiled.unapplied ? { error: compiled.unapplied } : compiled;
}

/**
 * For a schema that the cluster already holds, which may never have passed the guard. The rest of it is applied in spite
 * of a keyword that has no effect, because failing the key would also stop revocations. Report `unapplied` to its owner.
 */
export function compileStoredSchema(text: string): Compiled {
  const compiled = cache.get(text) ?? tryCompile(text);
  // A Map keeps insertion order, so its first entry is the least recently used.
  cache.delete(text);
  if (!compiled.error) cache.set(text, compiled);
  if (cache.size > MAX_CACHED) cache.delete(cache.keys().next().value!);
  return compiled;
}

function tryCompile(text: string): Compiled {
  try {
    return compile(text);
  } catch (error) {
    return { error: error instanceof SchemaError ? error.message : `does not compile: ${messageOf(error)}` };
  }
}

class OverBudget extends Error {}

function compile(text: string): Compiled {
  const { root, nodes, entries, unapplied } = outlineOf(text);
  metaSchema ??= new (loadAjv().Ajv)({ strict: false, validateFormats: false, logger: false });
  for (const entry of entries) {
    if (!(isRecord(entry) || typeof entry === 'boolean') || !metaSchema.validateSchema(entry)) {
      const { instancePath, message = 'a subschema must be an object' } = metaSchema.errors?.[0] ?? {};
      throw new SchemaError(`does not compile: ${instancePath ? `${instancePath} ` : ''}${message}`);
    }
  }
  const patterns = patternsOf(nodes);
  for (const node of nodes) node[COST_KEYWORD] = Object.values(node).reduce((sum: number, v) => sum + widthOf(v), 1);

  let left = 0;
  const validate = meteredAjv(patterns, (steps) => {
    left -= steps;
    if (left < 0) throw new OverBudget();
  }).compile(root as AnySchema);

  return {
    unapplied,
    match(value) {
      left = MAX_STEPS;
      return firstMismatch(validate, value);
    },
  };
}

function patternsOf(nodes: Set<SchemaNode>): Map<string, RE2JS> {
  const sources = [...nodes].flatMap(({ pattern, patternProperties }) => [
    ...(typeof pattern === 'string' ? [pattern] : []),
    ...Object.keys(patternProperties ?? {}),
  ]);
  const patterns = new Map<string, RE2JS>();
  let instructions = 0;
  for (const source of new Set(sources)) {
    if (source.length > 1000) throw new SchemaError('has a pattern of more than 1000 characters; shorten it');
    try {
      patterns.set(source, RE2JS.compile(RE2JS.translateRegExp(source)));
    } catch (error) {
      throw new SchemaError(`has a bad pattern (${messageOf(error)}); use RE2 syntax, with no lookaround or \\1`);
    }
    instructions += patterns.get(source)!.programSize();
    if (instructions > MAX_INSTRUCTIONS) throw new SchemaError('has patterns that are too large; lower their counts');
  }
  return patterns;
}

function meteredAjv(patterns: Map<string, RE2JS>, charge: (steps: number) => void): Ajv {
  const { _, Ajv } = loadAjv();
  const regExp = (source: string): { test(text: string): boolean; toString(): string } => {
    const pattern = patterns.get(source)!;
    return {
      test(text) {
        charge(10 + (text.length * pattern.programSize()) / 4);
        return pattern.matcher(text).find();
      },
      // Ajv tells patterns apart by this.
      toString: () => source,
    };
  };
  const visit = (data: unknown, cost: number, errors: number): void => charge(cost + widthOf(data) + errors);
  const areUnique = (items: unknown[]): boolean => {
    const texts = items.map(canonical);
    charge(texts.reduce((sum, text) => sum + text.length, 0));
    return new Set(texts).size === items.length;
  };

  return (
    new Ajv({
      strict: false,
      logger: false,
      meta: false,
      validateSchema: false,
      validateFormats: false,
      ownProperties: true,
      inlineRefs: false,
      code: { optimize: false, regExp: Object.assign(regExp, { code: 're2' }) },
    })
      .addKeyword({
        keyword: COST_KEYWORD,
        before: '$ref',
        trackErrors: true,
        code({ gen, data, schema, errsCount }) {
          gen.code(_`${gen.scopeValue('func', { ref: visit })}(${data}, ${schema as number}, ${errsCount})`);
        },
      })
      // Replace uniqueItems, because Ajv's own compares every pair of items.
      .removeKeyword('uniqueItems')
      .addKeyword({
        keyword: 'uniqueItems',
        type: 'array',
        errors: false,
        error: { message: 'must NOT have duplicate items' },
        validate: (wanted: boolean, items: unknown[]) => !wanted || areUnique(items),
      })
  );
}

/**
 * About how many steps one pass over the top level of a value takes. It calls no import, since the stack can run out
 * here, and Vitest's imports swallow that error.
 */
function widthOf(value: unknown): number {
  if (typeof value === 'string') return 1 + value.length / 8;
  if (Array.isArray(value)) return 1 + value.length;
  return typeof value === 'object' && value !== null ? 1 + 4 * Object.keys(value).length : 1;
}

function firstMismatch(validate: ValidateFunction, value: unknown): Mismatch | undefined {
  try {
    // The last error is the one that decided. Those before it are about alternatives.
    return validate(value) ? undefined : describe(validate.errors!.at(-1)!);
  } catch (error) {
    if (!(error instanceof OverBudget || error instanceof RangeError)) throw error;
    return { path: [], message: 'takes too many steps to check; simplify the schema or the value' };
  } finally {
    validate.errors = null;
  }
}

function describe({ instancePath, message = 'is not valid', params }: ErrorObject): Mismatch {
  const path = keysOfPointer(instancePath).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
  const extra: unknown = params.additionalProperty;
  return typeof extra === 'string' ? { path: [...path, extra], message: 'is not allowed' } : { path, message };
}
