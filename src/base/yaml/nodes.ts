// Parses YAML into nodes that know their place in the text. js-yaml 4 does the parsing, because version 5 refuses
// indentation and comments that kubectl accepts. Version 4 has no syntax tree, so its listener builds one here.

import { loadAll, Schema, Type, YAMLException, type LoadOptions } from 'js-yaml';

/** A mistake at an offset of the text. The message must not quote the text, which may be a Secret's. */
export class YamlMistake extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

/** The tag that js-yaml gives to a scalar that has neither quotes nor a tag. */
export const PLAIN = '?';

const NO_CHILDREN: readonly YamlNode[] = [];

/** For each node that is being parsed, the keys that js-yaml has stored in it so far. The innermost is last. */
const openKeys: (YamlNode[] | undefined)[] = [];

export class YamlNode {
  kind: 'scalar' | 'list' | 'map' | 'alias' = 'scalar';
  tag: string | null = null;
  /** A scalar's content, with quotes and escapes resolved. Null if nothing is written. */
  text: string | null = null;
  /** A list's items, a map's keys and values in turn, or the one node that an alias stands for. */
  children = NO_CHILDREN;
  /** Whether a list or map is written in brackets. */
  isFlow = false;

  /** `from` and `to` are offsets. They may take in space and comments around the node. */
  constructor(
    readonly from: number,
    readonly to: number,
  ) {}

  /**
   * js-yaml calls this to turn a node into a key. Answering with the key's position makes it store every pair, in order,
   * so that repeated keys and merge keys are left for the dialect to judge.
   */
  toString(): string {
    const keys = (openKeys[openKeys.length - 1] ??= []);
    return String(keys.push(this) - 1);
  }

  /** Without a tag of its own, js-yaml would not call `toString`. */
  get [Symbol.toStringTag](): string {
    return 'YamlNode';
  }
}

/** Stands for an empty item of a block list until its place is known. */
const EMPTY_ITEM = new YamlNode(0, 0);

/** The part of js-yaml's parser state that the listener uses. */
interface ParserState {
  input: string;
  position: number;
  kind: 'scalar' | 'sequence' | 'mapping' | null;
  tag: string | null;
  anchor: string | null;
  anchorMap: Record<string, unknown>;
  result: unknown;
}

/** Accepts every tag and resolves nothing. */
const ANY_TAG = new Schema({
  explicit: (['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true })),
});

/** Matches js-yaml's errors that quote an alias or a tag. They are replaced, since that may be an unquoted password. */
const QUOTING_REASON = /\balias "|\btag\b/;
export const BAD_ALIAS_OR_TAG = 'bad alias or tag; put a value that starts with * or ! in quotes';

/** The root of each document between two offsets of `text`. Aliases are not expanded. */
export function parseNodes(text: string, from: number, to: number): YamlNode[] {
  const starts: number[] = [];
  let lastEvent = '';

  function listener(event: 'open' | 'close', state: ParserState): void {
    if (event === 'open') {
      starts.push(from + state.position);
      openKeys.push(undefined);
    } else {
      // js-yaml first tries a value as the key of a map. If no colon follows, it closes the same node a second time.
      const isClosedAgain = lastEvent === 'close' && state.result instanceof YamlNode;
      const [start, keys] = [starts.pop()!, openKeys.pop()];
      const node = isClosedAgain ? (state.result as YamlNode) : nodeFrom(state, start, from + state.position, keys);
      if (!isClosedAgain && node.kind === 'list' && !node.isFlow) placeEmptyItems(text, node);
      node.tag = state.tag ?? node.tag;
      if (state.anchor !== null) {
        // go-yaml ends the name at any other character.
        if (!/^[\w-]+$/.test(state.anchor)) {
          throw new YamlMistake(startOf(text, node), 'bad anchor; put a value that starts with & in quotes');
        }
        state.anchorMap[state.anchor] = node;
      }
      state.result = node;
    }
    lastEvent = event;
  }

  try {
    return loadAll(text.slice(from, to), null, { schema: ANY_TAG, listener } as unknown as LoadOptions) as YamlNode[];
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const reason = QUOTING_REASON.test(error.reason) ? BAD_ALIAS_OR_TAG : error.reason;
    throw new YamlMistake(Math.min(from + error.mark.position, to), reason);
  } finally {
    openKeys.length = 0;
  }
}

/** The node that js-yaml has just read. Its children are nodes already. */
function nodeFrom(state: ParserState, from: number, to: number, keys: YamlNode[] = []): YamlNode {
  const { kind, result } = state;
  const node = new YamlNode(from, to);
  if (kind === 'scalar' || result === null) {
    node.text = result as string | null;
  } else if (kind === null) {
    if (!(result instanceof YamlNode)) throw new YamlMistake(from, 'an alias refers to itself; write its value out');
    node.kind = 'alias';
    node.children = [result];
  } else {
    const lastCharacter = state.input[state.position - 1];
    node.isFlow = lastCharacter === ']' || lastCharacter === '}';
    node.kind = kind === 'mapping' ? 'map' : 'list';
    node.children =
      kind === 'mapping'
        ? pairsOf(result as object, keys, from)
        : (result as (object | null)[]).map((item) => itemFrom(item, keys, from));
  }
  return node;
}

/** The keys and values in turn of a map that js-yaml built, whose own keys are positions in `keys`. */
function pairsOf(map: object, keys: YamlNode[], from: number): YamlNode[] {
  const children: YamlNode[] = [];
  for (const position of Object.keys(map)) {
    const key = keys[Number(position)] ?? new YamlNode(from, from);
    children.push(key, (map as Record<string, YamlNode | null>)[position] ?? new YamlNode(key.from, key.from));
  }
  return children;
}

/** js-yaml does not tell the listener of two kinds of item: an empty one, and the map in `[a: b]`. */
function itemFrom(item: object | null, keys: YamlNode[], from: number): YamlNode {
  if (item instanceof YamlNode) return item;
  if (item === null) return EMPTY_ITEM;
  const children = pairsOf(item, keys, from);
  const node = new YamlNode(children[0]!.from, children[1]!.to);
  node.kind = 'map';
  node.isFlow = true;
  node.children = children;
  return node;
}

export const EMPTY_LAST_ITEM = 'an inner list ends with an empty item; remove it, or write null';

const UP_TO_DASH = /(?:[ \t\r\n]+|#[^\r\n]*|[&!]\S*)*/y;

/**
 * Gives each empty item of a block list the place of its dash. After such an item, js-yaml takes the next dash for one of
 * the same list even if it belongs to an outer one, so that case is refused.
 */
function placeEmptyItems(text: string, list: YamlNode): void {
  if (!list.children.includes(EMPTY_ITEM)) return;
  let offset = list.from;
  let previousDash: number | undefined;
  list.children = list.children.map((item) => {
    const dash = skip(UP_TO_DASH, text, offset);
    if (previousDash !== undefined && columnOf(text, dash) < columnOf(text, previousDash)) {
      throw new YamlMistake(previousDash, EMPTY_LAST_ITEM);
    }
    previousDash = dash;
    const placed = item === EMPTY_ITEM ? new YamlNode(dash, dash + 1) : item;
    offset = placed.to;
    return placed;
  });
}

export function columnOf(text: string, offset: number): number {
  let start = offset;
  while (start > 0 && !'\r\n\uFEFF'.includes(text[start - 1]!)) start--;
  return offset - start;
}

const SPACE_AND_COMMENTS = /(?:[ \t\r\n]+|#[^\r\n]*)*/y;

/** The offset of a node's first character. */
export function startOf(text: string, node: YamlNode): number {
  return skip(SPACE_AND_COMMENTS, text, node.from);
}

/** The offset after what a sticky pattern matches. */
function skip(pattern: RegExp, text: string, offset: number): number {
  pattern.lastIndex = offset;
  return pattern.test(text) ? pattern.lastIndex : offset;
}
