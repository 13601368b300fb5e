// Joins one attempt to its clients: their input to the job, and its output to them.
import { INPUT_BOUNDS, messageOf } from '@execfleet/protocol';
import type { JobControls } from '@execfleet/sandbox';
import type { Attempt } from '@execfleet/store';
import type { AllowedJob, WorkerContext } from '../context.ts';
import { LiveInput } from './live-input.ts';
import { LiveOutput } from './live-output.ts';
import type { LiveStreams, StopReason } from './running-job.ts';

export function openLiveStreams(
  { store, log, inputs }: WorkerContext,
  { job, claims, rules, defer }: AllowedJob,
  attempt: Attempt,
  stop: AbortController,
): LiveStreams {
  const isConnection = job.operation?.kind === 'connect';
  const live = new LiveOutput((chunks, kept) =>
    store.appendOutput(attempt, chunks, kept).catch((error: unknown) => {
      log.warn({ jobId: attempt.jobId, reason: messageOf(error) }, 'could not pass output on');
    }),
  );
  let silence: NodeJS.Timeout | undefined;
  const record = (offset: number, data: Buffer): Promise<void> =>
    store.auditJobEvent(attempt, 'job.input', { subject: claims.sub, offset, base64: data.toString('base64') });
  const input = new LiveInput({
    take: (after, delivered) => store.takeInput(attempt, after, delivered),
    record: rules.policy.recordsInput && !isConnection ? record : undefined,
    onMessage(read) {
      silence?.refresh();
      if (read === undefined) live.hurry();
      else live.acknowledge(read);
    },
    onFault: () => stop.abort('cancelled' satisfies StopReason),
  });
  // From before the start, since word of input can overtake the answer to that.
  inputs.set(attempt.jobId, input);
  defer(() => {
    inputs.delete(attempt.jobId);
    clearTimeout(silence);
  });

  function onStart(controls: JobControls): void {
    if (isConnection) {
      live.beLossless(controls.holdOutput);
      silence = setTimeout(() => stop.abort('cancelled' satisfies StopReason), INPUT_BOUNDS.silenceMs);
    }
    if (job.output?.paced) live.pace(controls.holdOutput);
    input.start(controls);
  }
  return { live, input, onStart };
}
