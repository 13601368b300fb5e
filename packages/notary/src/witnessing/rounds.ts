/**
 * Chooses the checkpoint to send to each witness. A quorum must be on one checkpoint, and slow witnesses that were each
 * sent the latest might never sign the same one. So a round has one checkpoint that goes to every witness that is
 * answering. A witness that has signed it goes on with the latest, and waits for nobody.
 */
export class Rounds<Witness> {
  #checkpoint: string | undefined;
  #awaited = new Set<Witness>();

  get checkpoint(): string | undefined {
    return this.#checkpoint;
  }

  next(witness: Witness, latest: string, answering: Witness[]): string {
    if (this.#awaited.size === 0) [this.#checkpoint, this.#awaited] = [latest, new Set(answering)];
    return this.#awaited.has(witness) ? (this.#checkpoint ?? latest) : latest;
  }

  signed(witness: Witness, checkpoint: string): void {
    if (checkpoint === this.#checkpoint) this.#awaited.delete(witness);
  }

  failed(witness: Witness): void {
    this.#awaited.delete(witness);
  }
}
