import '../../process/uncompiled-schemas.ts';
import { describeOutcome, type OutputOptions } from '@execfleet/protocol';
import { type Client, type Job, type Result, saveFiles } from '@execfleet/sdk';
import { refusalResult } from '@execfleet/sdk/internal';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { type EnvironmentFlags, environmentFrom } from '../../flags/environment-flags.ts';
import { filesFrom, referenceFrom, reportMasked, reportSkipped, withReferences } from '../../flags/file-flags.ts';
import { type ImageFlags, splitImageFlags } from '../../flags/image-flags.ts';
import { flagForLimit, type LimitFlags, limitsFrom } from '../../flags/limit-flags.ts';
import { type QueueingFlags, queueingFrom } from '../../flags/queueing-flags.ts';
import { ownTerminalSize, passInputOn } from '../../input/keyboard.ts';
import { readStdin } from '../../input/stdin.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { describeLimits, describeOutputLoss, exitCodeOf } from '../../output/job-exit-code.ts';
import { printOutput } from '../../output/live-printer.ts';
import { printJson, printMessage, resetColours, writeJobOutput } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withAnyFleet, withNoWorkerHint } from '../../process/with-fleet.ts';

interface RunFlags extends SettingOverrides, LimitFlags, QueueingFlags, ImageFlags, EnvironmentFlags, OutputOptions {
  shell?: boolean;
  python?: boolean;
  json?: boolean;
  interactive?: boolean;
  tty?: boolean;
  session?: string;
  stdin?: boolean;
  file?: string[];
  blob?: string[];
  tree?: string[];
  stdinBlob?: string;
  collect?: string[];
  collectBlobs?: boolean;
  outputBlobs?: boolean;
  onOutputLimit?: 'continue' | 'stop';
  restoreLost?: boolean;
  collectTo?: string;
  workspace?: string;
}

export async function run(words: string[], given: RunFlags): Promise<void> {
  const [inImage, flags] = splitImageFlags(given);
  const interrupted = interruptSignal();
  const described = await jobFrom(words, flags);
  const { content: stdin, lateInput } = await readStdin(
    (described.stdin ?? described.pty) ? false : flags.stdin,
    interrupted,
  );
  const signal = lateInput ? AbortSignal.any([interrupted, lateInput]) : interrupted;
  // --json, --output and --keep concern the stored result, so with those the result is printed instead of live output.
  const live = !flags.json && flags.output === undefined && flags.keep === undefined;
  const job = { stdin, ...described, ...inImage };
  // While the client is still open, since collected files may be in the blob store.
  async function runAndReport(client: Client): Promise<[Result, isComplete: boolean]> {
    const [result, isComplete] = await resultOf(client, job, { ...flags, live }, signal);
    await (flags.json ? printJson(result) : report(result, live));
    if (flags.collect && (!flags.json || flags.collectTo !== undefined))
      reportMasked(await saveFiles(result, flags.collectTo ?? '.', '.', client.blobs));
    return [result, isComplete];
  }
  const needsPersistentFleet =
    (flags.session ??
      flags.workspace ??
      flags.blob ??
      flags.tree ??
      flags.stdinBlob ??
      flags.outputBlobs ??
      flags.callback) !== undefined;
  const [result, isComplete] = await withAnyFleet(flags, runAndReport, { isOneJob: true, needsPersistentFleet });
  if (!isComplete)
    printMessage('the output came too fast to be passed on whole; write it to a file, and --collect that');
  signal.throwIfAborted();
  // If some output was lost, the exit code must not report success.
  process.exitCode = exitCodeOf(result) || (isComplete ? 0 : EXIT.fleetFault);
}

async function jobFrom(words: string[], flags: RunFlags): Promise<Job> {
  const {
    keep,
    encoding,
    outputBlobs: blobs,
    onOutputLimit: onLimit,
    collect,
    workspace,
    restoreLost,
    stdinBlob,
  } = flags;
  const { files, directories } = await filesFrom(flags.file);
  const source = words.join(' ');
  return {
    ...(flags.shell ? { shell: source } : flags.python ? { python: source } : { argv: words }),
    ...{ collect, workspace, restoreLost, directories },
    ...(stdinBlob !== undefined && { stdin: { blob: referenceFrom(stdinBlob, '--stdin-blob') } }),
    files: withReferences(files, flags),
    collectTo: flags.collectBlobs ? 'blobs' : undefined,
    ...environmentFrom(flags),
    ...(flags.tty ? { pty: ownTerminalSize() } : flags.interactive && { stdin: { open: true } }),
    session: flags.session?.trim(),
    output: keep || encoding || blobs || onLimit ? { keep, encoding, blobs, onLimit } : undefined,
    limits: limitsFrom(flags),
    ...queueingFrom(flags),
  };
}

async function resultOf(
  client: Client,
  job: Job,
  { live, interactive, tty }: RunFlags & { live: boolean },
  signal: AbortSignal,
): Promise<[Result, isComplete: boolean]> {
  let id: string | undefined;
  try {
    const handle = await client.submit(job, { signal, live });
    id = handle.id;
    const keyboard = interactive ? passInputOn(handle, tty === true) : undefined;
    keyboard?.escaped.then(() => handle.cancel()).catch(() => {});
    const printing = !live || printOutput(handle, true, tty);
    const ended = Promise.race([Promise.all([handle.result(), printing]), ...(keyboard ? [keyboard.failed] : [])]);
    return await withNoWorkerHint(client, ended).finally(keyboard?.stop);
  } catch (error) {
    if (!id) return [refusalResult(error, job), true];
    printMessage(`job ${id} may still be running; see \`execfleet result\` and \`execfleet cancel\``);
    throw error;
  }
}

async function report(result: Result, wasLive: boolean): Promise<void> {
  if (!wasLive) await printStoredOutput(result);
  reportSkipped(result.skippedFiles);
  const { stdoutBlob, stderrBlob, provenance } = result;
  const restoredFrom = provenance.workspace?.restoredFrom;
  if (restoredFrom) printMessage(`the workspace was brought back from the snapshot ${restoredFrom}`);
  if (stdoutBlob) printMessage(`stdout is the blob ${stdoutBlob}, and stderr ${stderrBlob}`);
  for (const remark of [...describeOutcome(result), ...describeLimits(result, flagForLimit)]) printMessage(remark);
}

async function printStoredOutput(result: Result): Promise<void> {
  for (const stream of ['stdout', 'stderr'] as const)
    await writeJobOutput(process[stream], Buffer.from(result[stream], result.encoding));
  resetColours();
  for (const remark of describeOutputLoss(result)) printMessage(remark);
}
