// To its clients, a job with steps has one stdout and one stderr, and takes signals as one.
import type { OutputStream, StepsPlan } from '@execfleet/protocol';
import { type JobControls, OutputCapture, type RunHooks, SecretMasks } from '@execfleet/sandbox';

/** Each step's output has been masked already, but a secret could start in one step and end in the next. */
export function joinOutput(plan: StepsPlan, { secrets, onOutput }: RunHooks) {
  const masks = new SecretMasks(secrets);
  const capture = (stream: OutputStream): OutputCapture =>
    new OutputCapture(plan.limits.outputBytes, plan.output, masks.masker(), onOutput?.bind(null, stream));
  const captures = { stdout: capture('stdout'), stderr: capture('stderr') };
  return {
    write: (stream: OutputStream, piece: Buffer): void => captures[stream].write(piece),
    end: () => ({ stdout: captures.stdout.end(), stderr: captures.stderr.end() }),
  };
}

export function joinControls(running: ReadonlySet<JobControls>): JobControls {
  const ignore = (): void => {};
  return {
    ...{ write: async () => false, endInput: async () => {}, resize: ignore, holdOutput: ignore, stop: ignore },
    signal(name) {
      for (const controls of running) controls.signal(name);
    },
  };
}
