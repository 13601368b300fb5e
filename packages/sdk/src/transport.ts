import type { AuditOptions, FleetStatus, Job, JobStatus, ReadOptions, Result, Revocation } from '@execfleet/protocol';

export interface Submitting {
  token: string;
  waitForRoom?: boolean;
  /** Ends a wait for room. A job that has been sent is always seen through, so that it can be cancelled. */
  signal?: AbortSignal;
}

/** A job that the fleet has, as seen with one token. */
export interface Accepted {
  id: string;
  result(signal?: AbortSignal): Promise<Result>;
  /** Resolves once the cancel is stored. */
  requestCancel(): Promise<unknown>;
}

/** The way to a fleet: straight to its Redis, or through its gateway. */
export interface Transport {
  submit(job: Job, options: Submitting): Promise<Accepted>;
  job(id: string): Accepted;
  revoke(tokenId: string): Promise<Revocation>;
  inspect(id: string): Promise<JobStatus>;
  status(): Promise<FleetStatus>;
  /** Each event exactly as it was stored. */
  audit(options?: AuditOptions): AsyncGenerator<string, void>;
  results(options?: ReadOptions): AsyncGenerator<Result, void>;
  close(): void;
}
