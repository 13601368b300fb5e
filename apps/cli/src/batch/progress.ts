import type { Result } from '@execfleet/sdk';
import { wasQueued } from '../input/job-file.ts';
import { printMessage } from '../output/terminal.ts';

const REDRAW_MS = 100;

type ResultSummary = Pick<Result, 'ok' | 'error' | 'outcome' | 'exitCode' | 'evicted' | 'limitsHit'> & {
  provenance: Pick<Result['provenance'], 'submittedAt'>;
};

/** Counts outcomes, shows them on a terminal as they come, and ends with a summary. */
export class BatchProgress {
  readonly #outcomes = new Map<string, number>();
  readonly #limitsHit = new Map<string, number>();
  readonly #timer: NodeJS.Timeout | undefined;
  #done = 0;

  /** Shows no progress line if the results go to the same terminal, because they would garble it. */
  constructor(printsToStdout: boolean) {
    const isShown = process.stderr.isTTY && !(printsToStdout && process.stdout.isTTY);
    if (isShown)
      this.#timer = setInterval(() => process.stderr.write(`\r\u001b[K${this.#summary()}`), REDRAW_MS).unref();
  }

  count(summary: ResultSummary): void {
    const kind = kindOf(summary);
    this.#outcomes.set(kind, (this.#outcomes.get(kind) ?? 0) + 1);
    for (const name of summary.limitsHit ?? []) this.#limitsHit.set(name, (this.#limitsHit.get(name) ?? 0) + 1);
    this.#done++;
  }

  end(): void {
    clearInterval(this.#timer);
    if (this.#timer) process.stderr.write('\r\u001b[K');
    printMessage(this.#summary());
    for (const [name, count] of this.#limitsHit)
      printMessage(
        `${count} of the jobs reached their ${name} limit; see limitsHit in the results, and raise limits.${name}`,
      );
    const evicted = this.#outcomes.get('evicted');
    if (evicted)
      printMessage(
        `warning: ${evicted} of the results were evicted before they were read, and have no output or files; raise queue.max_result_bytes`,
      );
  }

  #summary(): string {
    const kinds = [...this.#outcomes]
      .sort(([, one], [, other]) => other - one)
      .map(([kind, count]) => `${count} ${kind}`);
    return `${this.#done} done${this.#done > 0 ? `: ${kinds.join(', ')}` : ''}`;
  }
}

function kindOf(summary: ResultSummary): string {
  const { ok, outcome, exitCode, error, evicted } = summary;
  if (outcome === 'denied' && !wasQueued(summary)) return 'not submitted';
  if (evicted) return 'evicted';
  if (ok) return 'ok';
  if (outcome !== 'exited') return outcome;
  if (exitCode !== 0) return 'exited non-zero';
  return error ? 'files not collected' : 'wrong output';
}
