import { fileMessage, type PreparedSandbox } from '../launcher/client.ts';
import type { OutputHandlers } from '../launcher/job-process.ts';
import { controlsOf } from './controls.ts';
import type { JobChannel, RunRequest } from './run-in-launcher.ts';

/** A job that has a sandbox to itself. Init moves its files, and the sandbox ends with it. */
export function plainJob(sandbox: PreparedSandbox, request: RunRequest, output: OutputHandlers): JobChannel {
  const { plan, lease, signal, onStart } = request;
  return {
    sendRequest: sandbox.sendRequest,
    tell: (request) => sandbox.whole.tell(...fileMessage(request)),
    run(steps) {
      sandbox.whole.sendOutputTo(output);
      const reported = sandbox.run({ steps, expectedMs: plan.limits.timeoutMs + plan.limits.graceMs, lease, signal });
      onStart?.(controlsOf(sandbox.whole, plan.pty !== undefined));
      return reported;
    },
  };
}
