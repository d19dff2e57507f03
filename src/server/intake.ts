import type { IncomingMessage } from 'node:http';
import { countValues } from './count-values.js';
import { bodyDropper } from './drop-body.js';
import { HttpError } from './http.js';
import { MAX_VALUES, SMALL_BODY_BYTES } from './limits.js';
import { Outline } from './outline.js';

/** The bytes of room beyond one body of the largest size, so that a series of those does not shut out smaller ones. */
const SPARE_BYTES = 8 * 1024 * 1024;

/** How long a body that holds room may take to arrive. The API server sends the largest in well under a second. */
const MAX_TRANSFER_MILLISECONDS = 3000;

/** What was read of a review. */
export type Body =
  /** All of it. It may be parsed, unless it has too many values. */
  | { type: 'whole' | 'dense'; bytes: Buffer }
  /** It is over the limit on bytes. */
  | { type: 'oversized'; outline: Outline }
  /** Only its start, because the server is busy. `refusal` is the answer if the start is no review. */
  | { type: 'start'; bytes: Buffer; refusal: HttpError };

export const busy = (): HttpError => new HttpError(429, 'too many large reviews at once', { 'retry-after': '1' });
const tooSlow = (): HttpError => new HttpError(408, 'the body came too slowly', { connection: 'close' });

/** The room that one large body holds. It first claims bytes, to be read, and then values, to be parsed. */
interface Claim {
  held: Room;
  /** What it waits for, and what to do once it has that. */
  wanted: (Room & { onGranted: () => void }) | undefined;
  timer: NodeJS.Timeout | undefined;
}

interface Room {
  bytes: number;
  values: number;
}

/** Reads bodies, and bounds the memory of the reviews under way: a large body waits for room. */
export class Intake {
  readonly #maxBodyBytes: number;
  readonly #claims = new Map<IncomingMessage, Claim>();
  readonly #free: Room;
  readonly #dropBody = bodyDropper();

  constructor(maxBodyBytes: number) {
    this.#maxBodyBytes = maxBodyBytes;
    this.#free = { bytes: maxBodyBytes + SPARE_BYTES, values: MAX_VALUES };
  }

  /** `giveUpAt` is the time, by `performance.now`, until which the body may wait for room. */
  read(request: IncomingMessage, giveUpAt: number): Promise<Body> {
    const limit = this.#maxBodyBytes;
    const announced = Number(request.headers['content-length'] ?? limit);
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let size = 0;
      let start: Buffer | undefined;
      let outline: Outline | undefined;

      const giveUp = (refusal: HttpError): void => {
        chunks.length = 0;
        // The rest is still read, and dropped. Closing on a caller that is still sending could lose it the answer.
        this.#dropBody(request.off('data', onData).off('end', onEnd));
        this.release(request);
        resolve({ type: 'start', bytes: start!, refusal });
      };
      const waitFor = (room: Room, onGranted: () => void): void => {
        this.#setTimer(request, giveUpAt - performance.now(), () => giveUp(busy()));
        this.#claims.get(request)!.wanted = { ...room, onGranted };
        this.#grantClaims();
      };
      const onLarge = (): void => {
        start = Buffer.concat(chunks, SMALL_BODY_BYTES);
        request.pause();
        this.#claims.set(request, { held: { bytes: 0, values: 0 }, wanted: undefined, timer: undefined });
        waitFor({ bytes: Math.min(announced, limit), values: 0 }, () => {
          this.#setTimer(request, MAX_TRANSFER_MILLISECONDS, () => giveUp(tooSlow()));
          request.resume();
        });
      };
      const onData = (chunk: Buffer): void => {
        size += chunk.length;
        chunks.push(chunk);
        if (size <= SMALL_BODY_BYTES) return;
        if (!start) return onLarge();
        if (Math.max(size, announced) <= limit) return;
        outline ??= new Outline();
        for (const held of chunks.splice(0)) outline.write(held);
      };
      const onEnd = (): void => {
        clearTimeout(this.#claims.get(request)?.timer);
        if (outline) return resolve({ type: 'oversized', outline });
        // Refuse a large body now if its time to wait is over and others wait for room. Hundreds can get here in one
        // round of the event loop, and counting the values of each would hold up every other review.
        if (start && performance.now() > giveUpAt && this.#isRoomWanted()) return giveUp(busy());
        const bytes = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
        chunks.length = 0;
        if (size > limit) return resolve({ type: 'oversized', outline: new Outline(size).write(bytes) });
        if (!this.#claims.has(request)) return resolve({ type: 'whole', bytes });
        const values = countValues(bytes, MAX_VALUES);
        if (values > MAX_VALUES) resolve({ type: 'dense', bytes });
        else waitFor({ bytes: 0, values }, () => resolve({ type: 'whole', bytes }));
      };
      request.on('data', onData).on('end', onEnd);
      request.on('error', () => reject(new HttpError(400, 'the body was cut off')));
    });
  }

  /** Gives back the room that a request held or waited for. Call it once the request is answered. */
  release(request: IncomingMessage): void {
    const claim = this.#claims.get(request);
    if (!claim) return;
    this.#claims.delete(request);
    clearTimeout(claim.timer);
    this.#free.bytes += claim.held.bytes;
    this.#free.values += claim.held.values;
    this.#grantClaims();
  }

  #isRoomWanted(): boolean {
    return [...this.#claims.values()].some(({ wanted }) => wanted !== undefined);
  }

  #setTimer(request: IncomingMessage, milliseconds: number, onTimeout: () => void): void {
    const claim = this.#claims.get(request)!;
    clearTimeout(claim.timer);
    claim.timer = setTimeout(onTimeout, Math.max(milliseconds, 0));
  }

  #grantClaims(): void {
    const free = this.#free;
    for (const claim of this.#claims.values()) {
      const { wanted, held } = claim;
      if (!wanted || wanted.bytes > free.bytes || wanted.values > free.values) continue;
      for (const key of ['bytes', 'values'] as const) {
        free[key] -= wanted[key];
        held[key] += wanted[key];
      }
      claim.wanted = undefined;
      clearTimeout(claim.timer);
      wanted.onGranted();
    }
  }
}
