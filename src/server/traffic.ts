/** Tells a lone review from one of a burst. Only a burst gains from being judged and answered as a batch. */
export class Traffic {
  /** How many calls have begun and are not answered yet. */
  underWay = 0;
  /** The round of the event loop in which the latest call began. */
  #round = -1;
  #isFirstOfRound = true;

  /** Whether the latest call is the only one under way, and no other was read just before it. */
  get isQuiet(): boolean {
    return this.underWay === 1 && this.#isFirstOfRound;
  }

  begin(): void {
    const round = performance.nodeTiming.uvMetricsInfo.loopCount;
    this.#isFirstOfRound = round !== this.#round;
    this.#round = round;
    this.underWay++;
  }

  end(): void {
    this.underWay--;
  }
}
