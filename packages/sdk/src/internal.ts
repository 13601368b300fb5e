// For the project's own command line, gateway and local fleet.

export { awaitCheckpoint } from './audit/await-checkpoint.ts';
export { type CosignedWait, cosignedCheckpoint, cosignedReceipt } from './audit/await-cosigned.ts';
export { notaryKeysFrom } from './audit/verify.ts';
export { loadWitnesses, quorumFrom, witnessListSchema, witnessWaitSchema } from './audit/witness-options.ts';
export { connectWith, openTransport } from './client/connect.ts';
export { gatherFiles } from './client/local-files.ts';
export { refusalResult } from './client/refusal.ts';
export { runMany } from './client/run-many.ts';
export { streamClient } from './streams/stream-client.ts';
export type { Transport } from './transport/transport.ts';
