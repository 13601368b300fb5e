import type { JobControls, Lease, PreparedRun } from '@execfleet/sandbox';
import type { Attempt } from '@execfleet/store';
import type { LiveInput } from './live-input.ts';
import type { LiveOutput } from './live-output.ts';

/** The last three are a session's. */
export type StopReason = 'cancelled' | 'revoked' | 'shutdown' | 'closed' | 'idle' | 'lifetime';

export interface LiveStreams {
  live: LiveOutput;
  input: LiveInput;
  onStart(controls: JobControls): void;
}

/** A job that this worker has started and not yet finished. */
export interface RunningJob extends Attempt, LiveStreams {
  /** On Redis's clock, as `submittedAt` is. */
  startedAt: number;
  programSha256: string | null;
  lease: Lease;
  /** Aborted with a `StopReason`. */
  stop: AbortController;
  takesSlot: boolean;
  /** Its sandbox, if that was begun before the start. */
  prepared?: PreparedRun;
}
