import type { BlobBackend } from '@execfleet/blobs';
import { type PeriodicTask, startPeriodicTask } from '@execfleet/runtime';
import { cleanBlobs } from './blobs/cleaner.ts';
import { blobUsage, deleteBlob, holdOutputs, requireOneStore } from './blobs/lifetime.ts';
import { adoptWorkspace, listSnapshots, recordSnapshot } from './blobs/snapshots.ts';
import { blobsOf, findBlobs } from './blobs/subject-blobs.ts';
import {
  callbackSecret,
  callbackStatus,
  claimCallback,
  openCallbackReader,
  releaseCallbacks,
  rotateCallbackSecret,
} from './callbacks/callbacks.ts';
import type { StoreContext } from './context.ts';
import { openPoolReader } from './delivery/dequeue.ts';
import { createEnqueue } from './delivery/enqueue.ts';
import { deleteUnusedQueues, keepInOutbox, postpone, repairOutbox } from './delivery/repair.ts';
import { drainNode, drainRequest, forgetUnmadeWorkspaces, reportDrain } from './fleet/drain.ts';
import { heartbeat, setBounds } from './fleet/heartbeat.ts';
import { readStatus } from './fleet/status.ts';
import { readUsage } from './fleet/usage.ts';
import { readNotes, writeNotes } from './fleet/workspace-notes.ts';
import { describeWorkspaces, listWorkspaces, reconcileWorkspaces } from './fleet/workspaces.ts';
import { admit } from './jobs/admit.ts';
import { admitAwaited } from './jobs/admit-awaited.ts';
import { renew } from './jobs/attempts.ts';
import { cancel, isRevoked, revoke } from './jobs/cancel.ts';
import { readDetails, readPoolsOf } from './jobs/details.ts';
import { finish } from './jobs/finish.ts';
import { loadRecord } from './jobs/load.ts';
import { finishOverdue, sweep } from './jobs/overdue.ts';
import { start } from './jobs/start.ts';
import { filesReader, filesWriter, readChunks, withContents } from './payloads/chunks.ts';
import { sendInput, takeInput } from './payloads/live-input.ts';
import { appendOutput, readOutput } from './payloads/live-output.ts';
import { offloadFiles } from './payloads/offload.ts';
import { rewriteAfterRestarts } from './redis/append-only-file.ts';
import { openConnection, type StoreConfig } from './redis/connection.ts';
import { createPubSub, POOLS_CHANNEL, STOP_CHANNEL, workerChannel } from './redis/pubsub.ts';
import { createReplicated } from './redis/replication.ts';
import { checkServer, readServerFacts } from './redis/server-facts.ts';
import { createInbox } from './results/inbox.ts';
import { awaitAnyEnd, awaitEnd, peek, peekMany } from './results/peek.ts';
import { awaitResult, inspect, withFiles } from './results/results.ts';
import {
  announceSession,
  awaitSession,
  closeSession,
  describeSessions,
  listSessions,
  readSession,
} from './sessions/sessions.ts';
import { auditAndRethrow, auditEvent, auditJobEvent, auditRefusal } from './streams/append-audit.ts';
import { openBoundedReader } from './streams/bounded-reader.ts';
import { updateGroup } from './streams/groups.ts';
import { readRaw, renewNotaryLease } from './streams/notary.ts';
import { openReader, readTrimming } from './streams/streams.ts';
import { cancelTagged, countTagged, listTagged } from './tags/tagged-jobs.ts';

const SWEEP_EVERY_MS = 500;
const CLEAN_EVERY_MS = 2000;

export type Store = Awaited<ReturnType<typeof openStore>>;

/** Keeps ending the jobs that have expired or been lost. Any number of processes may do so at once. */
export function startSweeping({ sweep }: Store, onError: (error: unknown) => void): PeriodicTask {
  return startPeriodicTask(SWEEP_EVERY_MS, sweep, onError);
}

/** Keeps removing the blobs that nothing needs, if this process has a blob store. */
export function startCleaning({ cleanBlobs }: Store, onError: (error: unknown) => void): PeriodicTask {
  return startPeriodicTask(CLEAN_EVERY_MS, cleanBlobs, onError);
}

/** Connects to one namespace, or throws `unavailable`. */
export async function openStore(config: StoreConfig & { backend?: BlobBackend }) {
  const connection = await openConnection(config);
  const pubsub = createPubSub(connection);
  const context: StoreContext = {
    ...connection,
    replicated: createReplicated(connection, config.replicaPatienceMs),
    enqueue: createEnqueue(connection),
    pubsub,
    inbox: createInbox(pubsub),
    backend: config.backend,
  };
  const { enqueue } = context;
  return {
    // For producers and readers.
    ...bindAll(context, { admit, inspect, awaitResult, withFiles, withContents, output: readOutput, cancel, revoke }),
    ...bindAll(context, { admitAwaited, status: readStatus, workspaces: listWorkspaces }),
    ...bindAll(context, { reader: openReader, trimming: readTrimming, updateGroup }),
    ...bindAll(context, { blobs: blobsOf, blobUsage, deleteBlob, snapshots: listSnapshots, drainNode }),
    ...bindAll(context, { session: readSession, sessions: listSessions, awaitSession, closeSession, sendInput }),
    ...bindAll(context, { listTagged, countTagged, cancelTagged, usage: readUsage }),
    ...bindAll(context, { callbackStatus, callbackSecret, rotateCallbackSecret }),
    backend: config.backend,

    // For gateways, which read for many clients at once.
    ...bindAll(context, { peek, awaitEnd, filesReader, boundedReader: openBoundedReader }),
    ...bindAll(context, { peekMany, awaitAnyEnd, auditRefusal, auditAndRethrow, readNotes, writeNotes }),
    ...bindAll(context, { details: readDetails, poolsOf: readPoolsOf, describeWorkspaces, describeSessions }),

    // For any of a fleet's own processes.
    ...bindAll(context, { checkServer, serverFacts: readServerFacts, sweep, cleanBlobs, isRevoked, auditEvent }),
    ...bindAll(context, { rewriteAfterRestarts }),

    // For a worker, as a member of the fleet.
    ...bindAll(context, { heartbeat, setBounds, reconcileWorkspaces, recordSnapshot }),
    ...bindAll(context, { drainRequest, reportDrain, forgetUnmadeWorkspaces }),
    ...bindAll(context, { openPoolReader, repairOutbox, deleteUnusedQueues, requireOneStore }),
    ...bindAll(context, { releaseCallbacks, openCallbackReader, claimCallback }),
    enqueue,
    subscribeAsWorker: (id: string) =>
      Promise.all([STOP_CHANNEL, POOLS_CHANNEL, workerChannel(id)].map(pubsub.subscribe)),
    onWorkerMessage: (id: string, listener: (message?: string) => void) => pubsub.listen(workerChannel(id), listener),
    onStop: pubsub.listen.bind(null, STOP_CHANNEL),
    onPoolsChange: pubsub.listen.bind(null, POOLS_CHANNEL),

    // For a worker's jobs.
    ...bindAll(context, { load: loadRecord, keepInOutbox, start, renew, finish, finishOverdue, auditJobEvent }),
    ...bindAll(context, { filesWriter, appendOutput, findBlobs, holdOutputs, offloadFiles, adoptWorkspace }),
    ...bindAll(context, { postpone, takeInput, announceSession }),
    inputs: readChunks.bind(null, context, 'input'),

    // For the notary.
    ...bindAll(context, { renewNotaryLease, readRaw }),

    close: connection.close,
  };
}

type Operations = Record<string, (context: StoreContext, ...args: never[]) => unknown>;
type Bound<Operation> = Operation extends (context: StoreContext, ...args: infer Args) => infer Reply
  ? (...args: Args) => Reply
  : never;

/** Gives each operation the context as its first argument. */
function bindAll<Given extends Operations>(context: StoreContext, operations: Given) {
  const bound = Object.entries(operations).map(([name, operation]) => [name, operation.bind(null, context)]);
  return Object.fromEntries(bound) as { [Name in keyof Given]: Bound<Given[Name]> };
}
