// The public SDK: what `import ... from 'execfleet'` gives.
export { createKeys, DEFAULT_GRANTS, issueToken, type KeyFiles, type TokenRequest } from '@execfleet/policy/tokens';
export {
  type AuditEvent,
  type AuditOptions,
  CAPABILITIES,
  type Capability,
  ERROR_CODES,
  type ErrorCode,
  ExecfleetError,
  type FleetStatus,
  type Grant,
  type Isolation,
  isExecfleetError,
  type JobError,
  type JobInput as Job,
  type JobStatus,
  type Limits,
  OUTCOMES,
  type Outcome,
  type Provenance,
  type ReadOptions,
  type Result,
  type Revocation,
  type Role,
  type WorkerStatus,
} from '@execfleet/protocol';
export type { Client, JobHandle, RunManyOptions, SubmitOptions, WaitOptions } from './client.ts';
export { type ConnectOptions, connect } from './connect.ts';
