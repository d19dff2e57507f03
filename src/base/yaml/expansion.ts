// Bounds what aliases expand to, before anything is expanded. A few hundred bytes of them can stand for gigabytes.

import { startOf, YamlMistake, type YamlNode } from './nodes.js';

/** The most that etcd stores for one object, unless it is configured otherwise. */
export const MAX_STORED_BYTES = 1.5 * 1024 * 1024;

/** go-yaml, and so kubectl, refuses a document of over 1,000 values if over 99% of them come from aliases. */
const FREE_VALUES = 1000;
const MAX_VALUES_PER_WRITTEN = 100;

interface Size {
  values: number;
  /** Roughly the node's length as JSON. */
  bytes: number;
}

/** Counts the documents of one text. The work is linear in what is written, since each node is measured once. */
export class ExpansionLimit {
  readonly #text: string;
  readonly #maxBytes: number;
  readonly #expanded: Size = { values: 0, bytes: 0 };
  #writtenValues = 0;
  #lastAlias: YamlNode | undefined;

  constructor(text: string, maxBytes: number) {
    this.#text = text;
    this.#maxBytes = maxBytes;
  }

  /** Throws if, with this document, the text expands too far. */
  add(root: YamlNode): void {
    // Only the nodes that aliases stand for need their size kept.
    const sizes = new Map<YamlNode, Size | undefined>();
    forEachAlias(root, (alias) => sizes.set(alias.children[0]!, undefined));
    this.#count(root, sizes);
  }

  #count(node: YamlNode, sizes: Map<YamlNode, Size | undefined>): void {
    const expanded = this.#expanded;
    const { values, bytes } = expanded;
    this.#writtenValues++;
    if (node.kind === 'alias') {
      const size = sizes.get(node.children[0]!) ?? { values: Infinity, bytes: Infinity };
      expanded.values += size.values;
      expanded.bytes += size.bytes;
      this.#lastAlias = node;
    } else {
      expanded.values++;
      // Two quotes or brackets, and a comma or colon.
      expanded.bytes += 3 + Buffer.byteLength(node.text ?? '');
      for (const child of node.children) this.#count(child, sizes);
    }
    if (sizes.has(node)) sizes.set(node, { values: expanded.values - values, bytes: expanded.bytes - bytes });
    if (this.#lastAlias) this.#requireWithinLimits(this.#lastAlias);
  }

  #requireWithinLimits(alias: YamlNode): void {
    const { values, bytes } = this.#expanded;
    const isTooLarge = bytes > this.#maxBytes;
    if (!isTooLarge && values <= Math.max(FREE_VALUES, MAX_VALUES_PER_WRITTEN * this.#writtenValues)) return;
    const limit = isTooLarge
      ? `${Number((this.#maxBytes / 2 ** 20).toFixed(1))} MiB`
      : `${MAX_VALUES_PER_WRITTEN} times what is written`;
    throw new YamlMistake(startOf(this.#text, alias), `aliases expand to more than ${limit}; use fewer`);
  }
}

function forEachAlias(node: YamlNode, visit: (alias: YamlNode) => void): void {
  if (node.kind === 'alias') visit(node);
  else for (const child of node.children) forEachAlias(child, visit);
}
