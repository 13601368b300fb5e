import type { BlobBackend } from '@execfleet/blobs';
import type { Enqueue } from './delivery/enqueue.ts';
import type { Connection } from './redis/connection.ts';
import type { PubSub } from './redis/pubsub.ts';
import type { Replicated } from './redis/replication.ts';
import type { Inbox } from './results/inbox.ts';

/** What the operations of one store share. */
export interface StoreContext extends Connection {
  replicated: Replicated;
  enqueue: Enqueue;
  pubsub: PubSub;
  inbox: Inbox;
  /** Undefined if this process has no blob store. */
  backend: BlobBackend | undefined;
}
