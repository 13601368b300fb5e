export { type Archive, oldestIn, subtreesBefore } from './archive/archive.ts';
export { writeCosigned } from './archive/cosigned-file.ts';
export { archiveFiles } from './archive/files.ts';
export { hasArchive, type LocalArchive, noSealedJob, readArchive } from './archive/reader.ts';
export { readState, removedFrom } from './archive/state.ts';
export { verifyArchivedCopy } from './archive/verify-copy.ts';
export { type ArchiveEntry, ArchiveWriter } from './archive/writer.ts';
export { type Attestation, attestationSchema, openEnvelope, signEnvelope } from './attestation/envelope.ts';
export { receiptIn, statementFor } from './attestation/statement.ts';
export {
  type Checkpoint,
  checkLogSignatures,
  logNameOf,
  type Note,
  openCheckpoint,
  originFor,
  parseNote,
  readUnverifiedCheckpoint,
  splitCheckpoints,
} from './checkpoint.ts';
export { LONGEST_EVENT_BYTES, originalOf, readEvent } from './event-line.ts';
export { fingerprintOf, fromBase64 } from './keys.ts';
export { findSubtrees, type LogStart, logStartSchema, removalIn } from './log-start.ts';
export { EMPTY_ROOT } from './merkle.ts';
export { provesConsistency, provesInclusion } from './proofs.ts';
export { checkReceipt, type ProvenJob } from './receipt.ts';
export { checkResultSignature, type ResultSigner, resultSigner } from './result-signature.ts';
export { checkKeyName, formatVerifierKey, type KeyList, parseKeyList, type VerifierKey } from './verifier-key.ts';
export { IncrementalLog, type LogReport, type LogSource, verifyLog } from './verify-log.ts';
export {
  type AddCheckpoint,
  formatAddCheckpoint,
  MAX_MESSAGE_BYTES,
  parseAddCheckpoint,
  SIZE_MEDIA_TYPE,
} from './witness/add-checkpoint.ts';
export { type Cosigner, cosign, findCosignature } from './witness/cosignature.ts';
export { checkQuorum, cosignersOf, describeShortfall, type Quorum, quorumOf } from './witness/quorum.ts';
export { parseWitnessList, type Witness } from './witness/witness-list.ts';
