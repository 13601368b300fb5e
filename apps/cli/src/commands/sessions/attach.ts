import { describeOutcome, ExecfleetError, KIB, quote, sessionLost } from '@execfleet/protocol';
import type { Client, JobHandle, OutputChunk } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { settingsFrom } from '../../flags/settings.ts';
import { ownTerminalSize, passInputOn } from '../../input/keyboard.ts';
import { exitCodeOf } from '../../output/job-exit-code.ts';
import { printOutput } from '../../output/live-printer.ts';
import { printMessage, write } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withClient } from '../../process/with-fleet.ts';

/** About a screen or two of what a terminal showed before. */
const REPLAYED_BYTES = 8 * KIB;

interface AttachFlags extends SettingOverrides {
  new?: boolean;
  job?: string;
}

export async function attach(id: string, words: string[], flags: AttachFlags): Promise<void> {
  const interrupted = interruptSignal();
  await withClient(settingsFrom(flags), async (client) => {
    const { job, isNew } = await findTerminal(client, id.trim(), words, flags);
    const after = isNew ? 0 : await replay(job);
    const leaving = new AbortController();
    const signal = AbortSignal.any([interrupted, leaving.signal]);
    const keyboard = passInputOn(job, true);
    void keyboard.escaped.then(() => leaving.abort());
    await Promise.race([printOutput(job.output({ after, signal }), isNew, true), keyboard.failed]).finally(
      keyboard.stop,
    );
    interrupted.throwIfAborted();
    if (signal.aborted)
      return printMessage(`the terminal goes on; \`execfleet session attach ${id.trim()}\` returns to it`);

    const result = await job.result();
    for (const remark of describeOutcome(result)) printMessage(remark);
    process.exitCode = exitCodeOf(result);
  });
}

async function findTerminal(
  client: Client,
  id: string,
  argv: string[],
  flags: AttachFlags,
): Promise<{ job: JobHandle; isNew: boolean }> {
  const session = client.session(id);
  const { state, terminals = [], shell = '/bin/sh' } = await session.status();
  if (state === 'ended') throw sessionLost(id);
  const wantsNew = flags.new || argv.length > 0;
  const existing = flags.job ?? (terminals.length === 1 && !wantsNew ? terminals[0] : undefined);
  if (existing !== undefined) {
    if (terminals.includes(existing)) return { job: client.job(existing), isNew: false };
    throw new ExecfleetError('not_found', `the session has no terminal ${quote(existing)}`);
  }
  if (argv.length === 0) {
    const hasBash = (await session.run({ argv: ['bash', '--version'] })).ok;
    argv.push(hasBash ? 'bash' : shell);
  }
  return { job: await session.spawn({ argv, pty: ownTerminalSize() }), isNew: true };
}

/** Prints the end of the terminal's output, and has its program draw the screen again. Resolves to the last chunk's seq. */
async function replay(job: JobHandle): Promise<number> {
  let [last, tail]: [OutputChunk | undefined, Buffer] = [undefined, Buffer.alloc(0)];
  for await (const chunk of job.output({ follow: false })) {
    last = chunk;
    tail = Buffer.concat([tail, chunk.data]).subarray(-REPLAYED_BYTES);
  }
  // A cut could lie inside an escape sequence.
  await write(process.stdout, tail.length < REPLAYED_BYTES ? tail : tail.subarray(tail.indexOf('\n') + 1));
  // The kernel tells a program only of a size that has changed.
  const size = ownTerminalSize();
  await job.resize({ ...size, rows: size.rows + 1 });
  await job.resize(size);
  return last?.seq ?? 0;
}
