import { statSync } from 'node:fs';
import { ExecfleetError, formatBytes, formatRoughBytes, noBlobStore, type SkipReason } from '@execfleet/protocol';
import type { Blobs, Progress } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { referenceFrom, reportSkipped, reportTransfer } from '../../flags/file-flags.ts';
import { settingsFrom } from '../../flags/settings.ts';
import { describeReceiving, describeSending, withProgressLine } from '../../output/progress-line.ts';
import { printJson, printLine, printMessage, resetColours, writeJobOutput } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withClient } from '../../process/with-fleet.ts';

export async function put(path: string, flags: SettingOverrides): Promise<void> {
  const skipped = new Map<string, SkipReason>();
  let latest: Progress = { bytes: 0, transferredBytes: 0 };
  const reference = await withBlobs(flags, (blobs, signal) =>
    withProgressLine<object>((report) => {
      function onProgress(progress: Progress): void {
        latest = progress;
        report(describeSending(progress));
      }
      if (path !== '-' && statSync(path, { throwIfNoEntry: false })?.isDirectory())
        return blobs.putTree(path, { signal, onProgress, onSkip: (inner, reason) => skipped.set(inner, reason) });
      signal.addEventListener('abort', () => path === '-' && process.stdin.destroy(signal.reason));
      return blobs.put(path === '-' ? process.stdin : path, { signal, onProgress });
    }),
  );
  reportSkipped(Object.fromEntries(skipped));
  printMessage(describeSending(latest));
  await printJson(reference);
}

export function get(written: string, local: string, flags: SettingOverrides): Promise<void> {
  const ref = referenceFrom(written, 'the reference');
  return withBlobs(flags, async (blobs, signal) => {
    const isTree = await blobs.isTree(ref, { signal });
    if (local === '-' && isTree) throw new ExecfleetError('is_directory', `${ref} is a tree; name a directory for it`);
    if (local === '-') {
      for await (const piece of blobs.stream(ref, { signal })) {
        if (process.stdout.destroyed) break;
        await writeJobOutput(process.stdout, piece);
      }
      return resetColours();
    }
    const transfer = await withProgressLine(async (report) => {
      const options = { signal, onProgress: (progress: Progress) => report(describeReceiving(progress)) };
      if (isTree) return blobs.getTree(ref, local, options);
      await blobs.get(ref, local, options);
      return { files: 1, bytes: statSync(local).size, skipped: {}, masked: [] };
    });
    reportTransfer('saved', transfer);
  });
}

export async function remove(written: string, flags: SettingOverrides): Promise<void> {
  const ref = referenceFrom(written, 'the reference');
  const { inUse } = await withBlobs(flags, (blobs, signal) => blobs.delete(ref, { signal }));
  if (inUse) printMessage('a job, a tree or a workspace still needs it; it goes once none does');
}

export async function usage(flags: SettingOverrides & { json?: boolean }): Promise<void> {
  const found = await withBlobs(flags, (blobs, signal) => blobs.usage({ signal }));
  if (flags.json) return printJson(found);
  if (!found.available) printMessage(noBlobStore('this client, or a worker,').message);
  await printLine(`${formatRoughBytes(found.bytes)} of ${formatBytes(found.quotaBytes)}`);
}

function withBlobs<Value>(
  flags: SettingOverrides,
  use: (blobs: Blobs, signal: AbortSignal) => Promise<Value>,
): Promise<Value> {
  const signal = interruptSignal();
  return withClient(settingsFrom(flags), (client) => use(client.blobs, signal));
}
