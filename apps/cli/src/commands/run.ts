import { ExecfleetError, formatBytes, quote, sha256, signalNumber } from '@execfleet/protocol';
import type { Client, Job, Result } from '@execfleet/sdk';
import { refusalResult } from '@execfleet/sdk/internal';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { EXIT } from '../exit-codes.ts';
import { interruptions } from '../interruption.ts';
import { type LimitFlags, limitsFrom } from '../limit-flags.ts';
import { type QueueingFlags, queueingFrom } from '../queueing-flags.ts';
import { passOn, printJson, tell } from '../terminal.ts';
import { withAnyFleet } from '../with-fleet.ts';

interface RunFlags extends SettingOverrides, LimitFlags, QueueingFlags {
  shell?: boolean;
  python?: boolean;
  json?: boolean;
  cwd?: string;
  env?: string[];
}

export async function run(words: string[], flags: RunFlags): Promise<void> {
  const source = words.join(' ');
  const job: Job = {
    ...(flags.shell ? { shell: source } : flags.python ? { python: source } : { argv: words }),
    cwd: flags.cwd,
    env: flags.env && Object.fromEntries(flags.env.map(splitAssignment)),
    limits: limitsFrom(flags),
    ...queueingFrom(flags),
  };
  const signal = interruptions();
  const result = await withAnyFleet(flags, (client) => resultOf(client, job, signal), true);

  if (flags.json) await printJson(result);
  else {
    await passOn(process.stdout, result.stdout);
    await passOn(process.stderr, result.stderr);
    for (const remark of remarksOn(result)) tell(remark);
  }
  signal.throwIfAborted();
  process.exitCode = exitCodeOf(result);
}

async function resultOf(client: Client, job: Job, signal: AbortSignal): Promise<Result> {
  let id: string | undefined;
  try {
    const handle = await client.submit(job, { signal });
    id = handle.id;
    const hint = setTimeout(() => void hintIfNoWorker(client), 2000);
    return await handle.result().finally(() => clearTimeout(hint));
  } catch (error) {
    if (!id) return refusalResult(error, job);
    tell(`job ${id} may still be running; see \`execfleet result\` and \`execfleet cancel\``);
    throw error;
  }
}

async function hintIfNoWorker(client: Client): Promise<void> {
  const status = await client.status().catch(() => undefined);
  if (status?.workers.length === 0) tell('waiting: this fleet has no worker; start one with `execfleet worker`');
}

function splitAssignment(assignment: string): [string, string] {
  const equals = assignment.indexOf('=');
  if (equals < 0) throw new ExecfleetError('invalid_args', `--env must be NAME=value, not ${quote(assignment)}`);
  return [assignment.slice(0, equals), assignment.slice(equals + 1)];
}

function* remarksOn(result: Result): Generator<string> {
  const { limits } = result.provenance;
  for (const stream of ['stdout', 'stderr'] as const) {
    if (result[`${stream}Truncated`] && !result.evicted) {
      yield `${stream} was cut from ${result[`${stream}Bytes`]} bytes; --output keeps more`;
    } else if (result[stream].includes('\ufffd') && sha256(result[stream]) !== result.provenance.sha256[stream]) {
      yield `${stream} was not UTF-8, and some bytes were replaced; have the command encode it, as with base64`;
    }
  }
  if (result.error) yield `${result.outcome} (${result.error.code}): ${result.error.message}`;
  else if (result.outcome === 'cancelled') yield 'cancelled';
  if (result.outcome === 'expired') yield 'expired before any worker started it';
  if (result.evicted) yield 'its output has been dropped to make room';
  if (result.outcome === 'timed_out') yield `timed out after ${limits?.timeoutMs} ms`;
  if (result.outcome === 'cpu_limit') yield `stopped at its limit of ${limits?.cpuMs} ms of CPU time`;
  if (result.outcome === 'memory_limit')
    yield `killed at its limit of ${formatBytes(limits?.memoryBytes ?? 0)} of memory`;
  if (result.outcome === 'signaled') yield `killed by ${result.signal}`;
}

function exitCodeOf({ outcome, exitCode, signal, error }: Result): number {
  switch (outcome) {
    case 'exited':
      return exitCode ?? EXIT.fleetFault;
    case 'signaled':
      return EXIT.signalBase + signalNumber(signal ?? '');
    case 'timed_out':
    case 'cpu_limit':
      return EXIT.timedOut;
    case 'memory_limit':
      return EXIT.signalBase + signalNumber('SIGKILL');
    case 'denied':
      return EXIT.cannotRun;
    case 'failed':
      if (error?.code !== 'start_failed') return EXIT.fleetFault;
      return error.errno === 'ENOENT' && error.field !== 'cwd' ? EXIT.noSuchProgram : EXIT.cannotRun;
    case 'cancelled':
    case 'expired':
    case 'worker_lost':
      return EXIT.fleetFault;
  }
}
