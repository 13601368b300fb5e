import type { Connection } from './connection.ts';
import type { Courier } from './courier.ts';
import type { Notices } from './notices.ts';
import type { Replicated } from './replication.ts';

/** What the operations of one store share. */
export interface StoreContext extends Connection {
  replicated: Replicated;
  courier: Courier;
  notices: Notices;
}
