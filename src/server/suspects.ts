// Finds out from the stack whose code is running, where no turn says so. Only users' handlers are ever found.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { ConfiguredHandler, Registry } from '../admission/registry.js';
import { scripts } from '../custom/scripts.js';
import type { Thread } from './review-supervisor.js';

export interface Suspect {
  handler: string;
  /** Whether the code works for a rule, and not for a controller or the handler's setup. */
  isInRule: boolean;
}

/** The folder that holds `src/` and `webhooks/`. */
const OWN_CODE = new URL('../..', import.meta.url).href;
const MAX_FRAMES = 200;

/** The functions that are running, innermost first. Those that merely await them are left out. */
export function currentFrames(below: (...args: never[]) => unknown): NodeJS.CallSite[] {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- It is only put back.
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  try {
    Error.prepareStackTrace = (_error, frames) => frames;
    Error.stackTraceLimit = MAX_FRAMES;
    Error.captureStackTrace(holder, below);
    // The stack is text if this interrupted the making of another one.
    return Array.isArray(holder.stack) ? holder.stack.filter((frame) => !frame.isAsync()) : [];
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

export function suspectIn(frames: NodeJS.CallSite[], registry: Registry, thread: Thread): Suspect | undefined {
  const inRule = handlerWithRuleIn(frames, registry);
  if (inRule) return { handler: inRule, isInRule: true };

  // One script may hold several handlers, so prefer the handler that a review is waiting for.
  const names = new Set(frames.map((frame) => frame.getScriptNameOrSourceURL()));
  const awaited = new Set([...thread.suspended].map(({ handler }) => handler));
  const suspects = registry.handlers
    .filter((configured) => {
      const script = scriptOf(configured);
      return script && names.has(script.name);
    })
    .map(({ handler: { name }, behaviour }) => ({
      handler: name,
      // If the handler has a controller, that may be what is running while a review waits.
      isInRule: awaited.has(name) && !behaviour.controllers?.length,
    }));
  return suspects.find(({ isInRule }) => isInRule) ?? suspects[0];
}

/** The handler that has a frame within the text of one of its rules' functions, as a callback written there is. */
function handlerWithRuleIn(frames: NodeJS.CallSite[], registry: Registry): string | undefined {
  for (const frame of frames) {
    const source = sourceOf(frame.getScriptNameOrSourceURL() ?? '', registry);
    if (!source) continue;
    const position = frame.getPosition();
    for (const { phase, bindings } of registry.groups) {
      for (const { handler, rule } of bindings) {
        const text = String(rule[phase]);
        const start = source.lastIndexOf(text, position);
        if (start >= 0 && position < start + text.length) return handler;
      }
    }
  }
  return undefined;
}

function scriptOf({ handler, instanceOf = handler }: ConfiguredHandler): ReturnType<typeof scripts.get> {
  return scripts.get(instanceOf);
}

/** The text of a handler's script, or of a file of the program that embeds usher. */
function sourceOf(name: string, { handlers }: Registry): string | undefined {
  const script = handlers.map(scriptOf).find((candidate) => candidate?.name === name);
  if (script) return script.source;
  if (name.startsWith(OWN_CODE) || name.startsWith('node:')) return undefined;
  try {
    return readFileSync(name.startsWith('file:') ? fileURLToPath(name) : name, 'utf8');
  } catch {
    // Evaluated code has no file.
    return undefined;
  }
}
