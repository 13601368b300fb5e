import { rmSync } from 'node:fs';
import { ExecfleetError } from '@execfleet/protocol';
import { type Defer, startOrUndo } from '@execfleet/runtime';
import type { Job } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { BatchProgress } from '../../batch/progress.ts';
import type { OrchestrationFlags } from '../../flags/orchestration-flags.ts';
import { countFlag } from '../../flags/settings.ts';
import { type JobEntry, openJobFile, resultWithOrigin } from '../../input/job-file.ts';
import { printJson, printMessage } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withAnyFleet } from '../../process/with-fleet.ts';

interface BatchFlags extends SettingOverrides, OrchestrationFlags {
  window?: string;
  out?: string;
  skipLost?: boolean;
}

interface Batch {
  entries: AsyncIterable<JobEntry>;
  flags: BatchFlags;
  window: number | undefined;
  progress: BatchProgress;
  signal: AbortSignal;
}

/** When a resumable batch is interrupted, the running jobs of its own local fleet get this long to finish. */
const RESUMABLE_DRAIN_MS = 600_000;

export async function batch(file: string, flags: BatchFlags): Promise<void> {
  const { out } = flags;
  const window = flags.window === undefined ? undefined : countFlag('--window', flags.window, 1);
  if (flags.skipLost && out === undefined) throw new ExecfleetError('invalid_args', '--skip-lost goes with --out');
  const signal = interruptSignal();
  const entries = await openJobFile(file, signal, flags);
  const work = { entries, flags, window, signal, progress: new BatchProgress(out === undefined) };
  try {
    if (out === undefined) await printResults(work);
    else await (await startOrUndo((defer) => writeResults(work, out, defer))).stop();
  } finally {
    work.progress.end();
    // A writer that keeps stdin open must not keep a failed batch alive.
    if (file === '-') process.stdin.destroy();
  }
  signal.throwIfAborted();
}

function printResults({ entries, flags, window, progress, signal }: Batch): Promise<void> {
  const origins: string[] = [];
  async function* jobs(): AsyncGenerator<Job> {
    for await (const { origin, job } of entries) {
      origins.push(origin);
      yield job as Job;
    }
  }
  return withAnyFleet(
    flags,
    async (client) => {
      for await (const result of client.runMany(jobs(), { window, signal })) {
        await printJson(resultWithOrigin(origins.shift() ?? '', result));
        progress.count(result);
      }
    },
    { needsPersistentFleet: flags.callback !== undefined },
  );
}

async function writeResults(
  { entries, flags, window, progress, signal }: Batch,
  out: string,
  defer: Defer,
): Promise<object> {
  const [{ openJournal }, { runResumably }] = await Promise.all([
    import('../../batch/journal.ts'),
    import('../../batch/resumable.ts'),
  ]);
  const journal = await openJournal(out, progress, defer);
  if (journal.done > 0) printMessage(`${out} has ${journal.done} results already; going on from there`);
  // A fleet started for this batch keeps its state on disk, because a resumed batch asks it which jobs have run.
  const ownFleetDir = `${out}.fleet`;
  try {
    await withAnyFleet(
      flags,
      async (client) => {
        const resumable = { client, journal, out, window, signal, skipLost: flags.skipLost === true };
        for await (const result of runResumably(resumable, entries)) {
          journal.addResult(result);
          progress.count(result);
        }
      },
      { ownFleetDir, drainMs: RESUMABLE_DRAIN_MS, needsPersistentFleet: flags.callback !== undefined },
    );
  } catch (error) {
    printMessage('the batch is not finished; the same command goes on with it, and runs no job twice');
    throw error;
  }
  rmSync(ownFleetDir, { recursive: true, force: true });
  return {};
}
