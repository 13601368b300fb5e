// What every back end does around its sandbox: capturing output, masking secrets, and filtering network traffic.
import { type EgressRules, type JobError, messageOf, type OutputStream, type Plan, sha256 } from '@execfleet/protocol';
import { Firewall } from '../egress/firewall.ts';
import { runHttpJob } from '../egress/http-job.ts';
import { type Listeners, listenersFor } from '../egress/listeners.ts';
import type { OutputHandlers } from '../launcher/job-process.ts';
import type { Lease } from '../lease.ts';
import { type Captures, OutputCapture } from '../output/capture.ts';
import { OutputLimit } from '../output/output-limit.ts';
import { SecretMasks } from '../output/secret-masks.ts';
import type { Run, RunHooks } from '../sandbox.ts';
import type { JobControls } from './controls.ts';
import { outcomeWithoutCommand } from './outcome.ts';
import type { RunRequest } from './run-in-launcher.ts';

export type JobIo = OutputHandlers & { listeners: Listeners };

/** The part of a run that each back end implements. It rejects only if the sandbox itself fails. */
export type RunInSandbox = (request: RunRequest, io: JobIo) => Promise<Omit<Run, 'stdout' | 'stderr'>>;

/** `listeners` are those of a sandbox that has been built already. */
export function runPlan(
  runInSandbox: RunInSandbox,
  plan: Plan,
  lease: Lease,
  hooks: RunHooks,
  listeners?: Listeners,
): Promise<Run> {
  const masks = new SecretMasks(hooks.secrets);
  const captures = capturesFor(plan, masks, hooks);
  const withFirewall = async (rules: EgressRules, use: (firewall: Firewall) => Promise<Run>): Promise<Run> => {
    const firewall = new Firewall(rules, (kind, payload) => hooks.audit(kind, masks.inFields(payload)), hooks);
    return use(firewall).finally(() => firewall.close());
  };
  if (plan.kind === 'http')
    return withFirewall(plan.egress, (firewall) => runHttpJob(plan, firewall, lease, captures, hooks.signal));
  const inSandbox = (firewall?: Firewall): Promise<Run> =>
    runIsolated(runInSandbox, { ...hooks, plan, lease, masks }, captures, listeners ?? listenersFor(plan), firewall);
  return plan.egress ? withFirewall(plan.egress, inSandbox) : inSandbox();
}

function capturesFor(plan: Plan, masks: SecretMasks, { onOutput, onStdoutEnd }: RunHooks): Captures {
  const isConnection = plan.kind === 'operation' && plan.operation.kind === 'connect';
  // What a server sent is for its client, and a result keeps only its size and digest.
  const cap = isConnection ? 0 : (plan.keptOutputBytes ?? plan.limits.outputBytes);
  const isAwaited = isConnection || onStdoutEnd !== undefined || ('pty' in plan && plan.pty !== undefined);
  const capture = (stream: OutputStream): OutputCapture =>
    new OutputCapture(cap, plan.output, masks.masker(), onOutput?.bind(null, stream), isAwaited);
  return { stdout: capture('stdout'), stderr: capture('stderr') };
}

async function runIsolated(
  runInSandbox: RunInSandbox,
  request: RunRequest,
  { stdout, stderr }: Captures,
  listeners: Listeners,
  firewall?: Firewall,
): Promise<Run> {
  if (firewall) listeners.useFirewall(firewall);
  // A connection that was checked under the old limits must not outlast them.
  request.network?.on('change', listeners.disconnect);
  const outputLimit = new OutputLimit(request.plan);
  const writerOf = (stream: OutputStream, capture: OutputCapture) => (piece: Buffer) => {
    outputLimit.count(stream, piece.length);
    capture.write(piece);
  };
  const io: JobIo = {
    ...{ stdout: writerOf('stdout', stdout), stderr: writerOf('stderr', stderr), listeners },
    stdoutEnd() {
      stdout.flush();
      request.onStdoutEnd?.();
    },
  };
  function onStart(controls: JobControls): void {
    outputLimit.watch(controls);
    request.onStart?.(controls);
  }
  const run = await runInSandbox({ ...request, onStart, outputLimit }, io).catch((error: unknown) =>
    runWithoutSandbox({ code: 'sandbox_unavailable', message: `the sandbox failed: ${messageOf(error)}` }),
  );
  listeners.close();
  return { ...run, stdout: stdout.end(), stderr: stderr.end() };
}

/** The result of a job that needed no sandbox or did not get one: no output and no usage, only the error if any. */
export function runWithoutSandbox(error: JobError | null): Run {
  const nothing = { text: '', bytes: 0, characters: 0, truncated: false, sha256: sha256('') };
  return {
    ...outcomeWithoutCommand(error ? 'failed' : 'exited', error),
    stdout: nothing,
    stderr: nothing,
    files: {},
    usage: { wallMs: 0, cpuMs: 0, peakMemoryBytes: 0 },
    isolation: null,
  };
}
