// Checks a syntax tree and turns it into closures, in one pass from the leaves up.
import { MAX_DEPTH, tooDeep } from '../syntax/parse.js';
import type { Node } from '../syntax/tree.js';
import { compileCall } from './calls.js';
import { constant, type Code, type Scope, type Unit } from './code.js';
import { compileIndex, compileSelect } from './fields.js';
import { compileList, compileMap, compileStruct } from './literals.js';
import { compileChoice, compileLogic, compileNot } from './logic.js';
import { compileMacro } from './macros.js';
import { compileName } from './names.js';

export function compileTree(root: Node, unit: Unit): Code {
  function scopeWith(locals: Scope['locals']): Scope {
    const scope: Scope = {
      unit,
      locals,
      compile(node, added) {
        // The parser limits nesting, but not a chain such as `a + b + c`.
        if (++unit.depth > MAX_DEPTH) throw tooDeep();
        unit.greatestDepth = Math.max(unit.greatestDepth, unit.depth);
        const code = compileNode(node, added ? scopeWith(new Map([...locals, ...added])) : scope);
        unit.depth--;
        return code;
      },
    };
    return scope;
  }
  return scopeWith(new Map()).compile(root);
}

function compileNode(node: Node, scope: Scope): Code {
  switch (node.kind) {
    case 'literal':
      return constant(node.value);
    case 'name':
      return compileName(node, scope);
    case 'select':
      return compileSelect(node, scope);
    case 'index':
      return compileIndex(node, scope);
    case 'call':
      return compileMacro(node, scope) ?? compileCall(node, scope);
    case 'logic':
      return compileLogic(node, scope);
    case 'not':
      return compileNot(node, scope);
    case 'choice':
      return compileChoice(node, scope);
    case 'list':
      return compileList(node, scope);
    case 'map':
      return compileMap(node, scope);
    case 'struct':
      return compileStruct(node, scope);
  }
}
