import type {
  AuditEvent,
  AuditOptions,
  FleetStatus,
  JobInput,
  JobStatus,
  ReadOptions,
  Result,
  Revocation,
} from '@execfleet/protocol';

export interface SubmitOptions {
  /** In place of the client's own, for a producer that acts for several subjects. */
  token?: string;
  /** Cancels the job, whether it is waiting or running, at any time until it has ended. */
  signal?: AbortSignal;
}

export interface WaitOptions {
  /** Stops the waiting. The job goes on, and its result can still be asked for. */
  signal?: AbortSignal;
}

export interface RunManyOptions extends SubmitOptions {
  /** False yields each result as it comes. By default they come in the order of the jobs. */
  ordered?: boolean;
  /** The most jobs that may have been taken from the iterable and not yet yielded. 256 by default. */
  window?: number;
}

export interface JobHandle {
  id: string;
  result(options?: WaitOptions): Promise<Result>;
  cancel(options?: WaitOptions): Promise<Result>;
}

/** A connection to one namespace of a fleet. Whatever it throws on purpose is an `ExecfleetError`. */
export interface Client extends AsyncDisposable {
  /**
   * Resolves as soon as the job is stored. Throws if it is invalid, plainly not allowed, or if the queue is
   * full and `waitForRoom` is not set.
   */
  submit(job: JobInput, options?: SubmitOptions & { waitForRoom?: boolean }): Promise<JobHandle>;
  /** Submits and waits. A job that a worker denies, that fails or that is cancelled is a result and not an error. */
  run(job: JobInput, options?: SubmitOptions): Promise<Result>;
  /** One result for each job. It waits when the queue is full, and gives a refused job a `denied` result. */
  runMany(jobs: Iterable<JobInput> | AsyncIterable<JobInput>, options?: RunManyOptions): AsyncGenerator<Result, void>;
  /** Waits for the result of a job that any process submitted, or gives it at once if the job has ended. */
  result(id: string, options?: WaitOptions): Promise<Result>;
  /** Ends a job, and resolves to its result: `cancelled`, unless it had ended some other way first. */
  cancel(id: string, options?: WaitOptions): Promise<Result>;
  /** Refuses a token from now on: its waiting jobs are denied, and its running ones stopped. */
  revoke(which: { token: string } | { tokenId: string }): Promise<Revocation>;
  /** Where a job stands now. */
  inspect(id: string): Promise<JobStatus>;
  status(): Promise<FleetStatus>;
  /** The audit stream, oldest first. */
  audit(options?: AuditOptions): AsyncGenerator<AuditEvent, void>;
  /** The result stream, oldest first, as far back as it is kept. */
  results(options?: ReadOptions): AsyncGenerator<Result, void>;
  /** Jobs go on. Calls that are still waiting fail as `unavailable`. */
  close(): Promise<void>;
}
