// Finds the paths that an expression cannot do without, so that a missing parameter shows before any request.
import { isLoop } from './compiler/loops.js';
import { isLazy } from './compiler/macros.js';
import { parse } from './syntax/parse.js';
import { dottedNameOf, type Call, type Node } from './syntax/tree.js';

/**
 * The dotted names, such as `a.b.c`, whose absence makes an expression fail whatever the request. With `entersLoops`,
 * it also gives those whose absence makes it fail as soon as a loop has an item. It may miss some.
 */
export function unguardedReads(source: string, entersLoops: boolean): string[] {
  function readsOf(node: Node): string[] {
    switch (node.kind) {
      case 'select': {
        const name = dottedNameOf(node);
        return name ? [name] : readsOf(node.operand);
      }
      case 'index':
        return [node.operand, node.key].flatMap(readsOf);
      case 'call':
        return evaluatedBy(node, entersLoops).flatMap(readsOf);
      case 'not':
        return readsOf(node.operand);
      case 'choice':
        return readsOf(node.condition);
      case 'logic':
        // Any operand may decide alone, and then absorbs the errors of the others.
        return node.operands.map(readsOf).reduce((common, reads) => common.filter((name) => reads.includes(name)));
      case 'list':
        return node.items.flatMap(({ value }) => readsOf(value));
      case 'map':
        return node.entries.flatMap(({ value }) => readsOf(value));
      case 'struct':
        return node.fields.flatMap(({ value }) => readsOf(value));
      case 'literal':
      case 'name':
        return [];
    }
  }
  return readsOf(parse(source));
}

/** The operands that a call is sure to evaluate. */
function evaluatedBy(call: Call, entersLoops: boolean): Node[] {
  const { name, receiver, args } = call;
  if (!receiver) return name === 'has' && args[0]?.kind === 'select' ? [args[0].operand] : args;
  if (isLazy(call)) return [];
  if (!isLoop(call)) return [receiver, ...args];
  // A loop with more arguments may have a filter.
  return entersLoops && args.length === 2 ? [receiver, ...args] : [receiver];
}
