import { mostOutputBytes, type OutputStream, type Plan } from '@execfleet/protocol';
import type { JobControls } from '../run/controls.ts';

/** Counts what a command writes, and stops the command once either stream is longer than its plan allows. */
export class OutputLimit {
  isPassed = false;
  readonly #mostBytes: number;
  readonly #written = { stdout: 0, stderr: 0 };
  #controls: JobControls | undefined;

  constructor({ limits, output }: Plan) {
    this.#mostBytes = mostOutputBytes(limits, output);
  }

  watch(controls: JobControls): void {
    this.#controls = controls;
  }

  count(stream: OutputStream, bytes: number): void {
    this.#written[stream] += bytes;
    if (this.isPassed || this.#written[stream] <= this.#mostBytes) return;
    this.isPassed = true;
    this.#controls?.stop();
  }
}
