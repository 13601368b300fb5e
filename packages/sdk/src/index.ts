// The public SDK: what `import ... from 'execfleet'` gives.

export type { Attestation, Cosigner, ProvenJob } from '@execfleet/audit';
export type { Progress } from '@execfleet/blobs';
export { createKeys, DEFAULT_GRANTS, issueToken, type KeyFiles, type TokenRequest } from '@execfleet/policy/tokens';
export {
  type AuditEvent,
  type BlobDeletion,
  type BlobUsage,
  CAPABILITIES,
  type CallbackStatus,
  type Capability,
  type CollectedFile,
  type CommandResult,
  type Difference,
  type DirectoryEntry,
  type DrainStatus,
  ERROR_CODES,
  type ErrorCode,
  ExecfleetError,
  type ExpectInput,
  type FleetStatus,
  type Grant,
  type Isolation,
  isExecfleetError,
  type JobCounts,
  type JobError,
  type JobInput as Job,
  type JobStatus,
  type JudgeInput,
  type Language,
  type Limits,
  OUTCOMES,
  type Outcome,
  type OutputChunk,
  type Provenance,
  type Receipt,
  type Result,
  type Revocation,
  type Role,
  type SessionStatus,
  type Snapshot,
  type StepInput,
  type StepResult,
  type SubjectUsage,
  type TagCancellation,
  type TaggedJob,
  type Verdict,
  type WorkerStatus,
  type WorkspaceStatus,
} from '@execfleet/protocol';
export { type AttestOptions, attest, type VerifyAttestationOptions, verifyAttestation } from './audit/attestation.ts';
export { type PublicKeys, verifyReceipt, verifyResult } from './audit/verify.ts';
export type { CosignedOptions, WitnessOptions } from './audit/witness-options.ts';
export type {
  AuditOptions,
  BlobReference,
  Blobs,
  Client,
  ConsumeOptions,
  Files,
  Forwarding,
  ForwardOptions,
  JobHandle,
  NumberedResult,
  OutputOptions,
  ReadOptions,
  RunManyOptions,
  Session,
  SessionRequest,
  SubmitOptions,
  TransferOptions,
  WaitOptions,
  Workspace,
} from './client/client.ts';
export { type ConnectOptions, connect } from './client/connect.ts';
export { saveFiles, type Transfer } from './client/local-files.ts';
export type { Callbacks, ListJobsOptions, TagOptions } from './client/orchestration.ts';
export type {
  CaseGrade,
  Grade,
  GradeOptions,
  GradeRequest,
  GradingCase,
  GradingJudge,
  LanguagesOptions,
} from './grading/grading.ts';
