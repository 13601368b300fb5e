import type { Policy } from '@execfleet/policy';
import type { DialectName, StreamName } from '@execfleet/protocol';
import { archiveOf, type StreamSources } from '@execfleet/sdk/streams';
import type { Reservation } from '@execfleet/store';
import { type AuthContext, type Caller, scopeOf } from './http/auth.ts';
import type { Drain } from './http/drain.ts';
import type { Budget } from './limits/budget.ts';
import type { FairScheduler } from './limits/fair-scheduler.ts';
import type { OpenStreams } from './limits/open-streams.ts';
import type { ResultFiles } from './responses/result-files.ts';

/** What the routes of one gateway share. A reload replaces `tokens` and `policy`. */
export interface GatewayContext extends AuthContext {
  drain: Drain;
  /** Memory budgets for request bodies, JSON responses, event streams, and the results of E2B's code interpreter. */
  budgets: Record<'bodies' | 'responses' | 'streams' | 'results', Budget>;
  /**
   * Writes have a scheduler of their own, so that a download does not queue behind another subject's long CPU steps.
   */
  schedulers: Record<'cpu' | 'writes', FairScheduler>;
  openStreams: OpenStreams;
  files: ResultFiles;
  clientTimeoutMs: number;
  proxyTimeoutMs: number | undefined;
  heartbeatMs: number;
  notaryUrl: string | undefined;
  notaryDir: string | undefined;
  notaryPublicKey: string | undefined;
  policy: Policy | undefined;
  tools: readonly string[];
  dialects?: readonly DialectName[];
  /** What follows `PORT-ID.` in the host of an E2B sandbox's port. */
  e2bDomain?: string;
  executeTimeoutMs: number | undefined;
  /** True if Redis has accepted a write recently. */
  isWriting(): boolean;
}

/** Where this caller's streams are read from. Pages are bounded in size, and each waits for room in `reservation`. */
export function sourcesFor(
  { store, notaryUrl, notaryDir }: GatewayContext,
  caller: Caller,
  reservation?: Reservation,
): StreamSources {
  const access = { notaryUrl, notaryDir, token: caller.token, scoped: scopeOf(caller) !== undefined };
  const reader = (stream: StreamName) => store.boundedReader(stream, reservation);
  return { store: { ...store, reader }, archive: () => archiveOf(store, access) };
}
