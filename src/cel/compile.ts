import { Environment, ParseError, type ASTNode } from '@marcbachmann/cel-js';
import type { Budget } from './budget.js';
import { CelError, CompileError } from './errors.js';
import { expandCall } from './functions.js';
import type { ImpureCall } from './libraries.js';
import { Rewriter, type Declarations } from './rewrite.js';
import { Opaque, type Value } from './values.js';

export type { Declarations };

export interface Expression {
  source: string;
  /** The globals that it reads, `request.FIELD` for the fields of the request, and `variables.NAME`. */
  reads: Set<string>;
  /** Its calls of the `IMPURE_FUNCTIONS`, such as lookups. */
  impureCalls: ImpureCall[];
  /** An error is a result too: what follows from it is the policy's to say. */
  evaluate(globals: Record<string, Value>, budget: Budget): Value | CelError;
}

const environment = new Environment({
  enableOptionalTypes: true,
  homogeneousAggregateLiterals: false,
  // The rewriter has checked the names.
  unlistedVariablesAreDyn: true,
  // Rewriting adds levels and nodes.
  limits: { maxDepth: 1000, maxAstNodes: 500_000, maxListElements: 100_000, maxMapEntries: 100_000 },
})
  .registerType('Opaque', Opaque)
  .registerFunction('call(ast, ast): dyn', expandCall);

const parser = new Environment({
  enableOptionalTypes: true,
  limits: { maxListElements: 100_000, maxMapEntries: 100_000 },
});

/** Throws a `CompileError` for what is wrong or not supported. `results` are the types that it may have. */
export function compile(source: string, declarations: Declarations, results?: string[]): Expression {
  const rewriter = new Rewriter(declarations);
  const program = parse(environment, rewriter.print(parseExpression(source)));
  const { error, type = 'dyn' } = program.check();
  if (error) throw error instanceof CompileError ? error : new CompileError(error.summary ?? error.message);
  if (results && type !== 'dyn' && !results.includes(type)) {
    throw new CompileError(`gives ${type}; it must give ${results.join(' or ')}`);
  }

  function evaluate(globals: Record<string, Value>, budget: Budget): Value | CelError {
    try {
      return budget.run(() => program(globals) as Value);
    } catch (error) {
      if (error instanceof CelError) return error;
      throw error;
    }
  }
  return { source, reads: rewriter.reads, impureCalls: rewriter.impureCalls, evaluate };
}

/** The syntax tree of an expression. Throws a `CompileError` if it has none. */
export function parseExpression(source: string): ASTNode {
  return parse(parser, source).ast;
}

function parse(using: Environment, source: string): ReturnType<Environment['parse']> {
  try {
    return using.parse(source);
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    const rest = source.slice(error.range?.start);
    if (rest.startsWith('`')) throw new CompileError("usher does not support a.`b`; write a['b']");
    if (/^\.\d/.test(rest)) throw new CompileError('usher does not support a number such as .5; write 0.5');
    if (rest.startsWith('?'))
      throw new CompileError('usher does not support [?a] or {?k: v}; use optional.unwrap() or a filter');
    throw new CompileError(
      `syntax error ${rest ? `at ${JSON.stringify(rest.slice(0, 20))}` : 'at its end'}: ${error.summary}`,
    );
  }
}
