import type { Isolation, Plan, Result, Surveyor } from '@execfleet/protocol';
import type { AuditEgress } from './egress/gate.ts';
import type { HostMapConfig } from './host-map.ts';
import type { Lease } from './lease.ts';

export type Ending = Pick<Result, 'outcome' | 'exitCode' | 'signal' | 'error'>;

export interface Output {
  /** What was kept. */
  text: string;
  /** What was written. */
  bytes: number;
  characters: number;
  truncated: boolean;
  sha256: string;
}

export interface Run extends Ending {
  stdout: Output;
  stderr: Output;
  usage: Omit<Result['usage'], 'queueMs'>;
  http?: Result['http'];
  /** Null for an `http` job, and if the sandbox itself failed, so that nothing can be vouched for. */
  isolation: Isolation | null;
}

export interface RunHooks {
  /** Aborting gives `cancelled`. */
  signal?: AbortSignal;
  /** Stores an audit event. A connection waits for this, and is not made if it fails. */
  audit: AuditEgress;
}

/** What every back end provides. */
export interface Sandbox extends Surveyor {
  /** What the start-up probe found enforced. */
  isolation: Isolation;
  /** What is not enforced, and how to mend it. Empty unless the operator allowed less. */
  warnings: string[];
  /** SHA-256 of the program file, or null if it has none that the job could read. */
  digestProgram(plan: Plan): Promise<string | null>;
  /** Never rejects: a fault of the sandbox is a run that `failed`. */
  run(plan: Plan, lease: Lease, hooks: RunHooks): Promise<Run>;
  /** The same back end under another policy. Throws if this host cannot offer its mounts. */
  withMounts(config: HostMapConfig): Sandbox;
  /** Ends whatever still runs, and resolves once nothing is left on the host. */
  close(): Promise<void>;
}
