import type { Job, Result } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { countFlag } from '../flags.ts';
import { interruptions } from '../interruption.ts';
import { locate, openJobFile } from '../job-file.ts';
import { printJson } from '../terminal.ts';
import { withAnyFleet } from '../with-fleet.ts';

const REDRAW_MS = 100;

export async function batch(file: string, flags: SettingOverrides & { window?: string }): Promise<void> {
  const window = flags.window === undefined ? undefined : countFlag('--window', flags.window, 1);
  const signal = interruptions();
  const entries = await openJobFile(file, signal);

  const origins: string[] = [];
  async function* jobs(): AsyncGenerator<Job> {
    for await (const { origin, job } of entries) {
      origins.push(origin);
      yield job as Job;
    }
  }

  const progress = showProgress();
  try {
    await withAnyFleet(flags, async (client) => {
      for await (const result of client.runMany(jobs(), { window, signal })) {
        const origin = origins.shift() ?? file;
        // A stored result is left as it is, since the audit trail holds its digest.
        const error =
          result.error && result.provenance.submittedAt === null ? locate(origin, result.error) : result.error;
        await printJson({ ...result, error });
        progress.count(result);
      }
    });
  } finally {
    progress.end();
    // A writer that keeps stdin open must not keep a failed batch alive.
    if (file === '-') process.stdin.destroy();
  }
  signal.throwIfAborted();
}

function showProgress(): { count(result: Result): void; end(): void } {
  if (!process.stderr.isTTY) return { count() {}, end() {} };
  const outcomes = new Map<string, number>();
  let done = 0;
  const draw = (): boolean => {
    const kinds = [...outcomes].map(([outcome, count]) => `${count} ${outcome}`);
    return process.stderr.write(`\r\u001b[K${done} done${done > 0 ? `: ${kinds.join(', ')}` : ''}`);
  };
  // Results that scroll by on the same terminal are progress enough, and would garble a live line.
  const timer = process.stdout.isTTY ? undefined : setInterval(draw, REDRAW_MS);
  return {
    count({ ok, outcome }) {
      const kind = ok ? 'ok' : outcome === 'exited' ? 'exited non-zero' : outcome;
      outcomes.set(kind, (outcomes.get(kind) ?? 0) + 1);
      done++;
    },
    end() {
      clearInterval(timer);
      draw();
      process.stderr.write('\n');
    },
  };
}
