// Finds or opens the session that a conversation's commands run in.
import { setTimeout as delay } from 'node:timers/promises';
import { type Claims, digestOf, isExecfleetError, type JobInput, OWN_LIMITS, type Result } from '@execfleet/protocol';
import type { Client, Session } from '@execfleet/sdk';
import { SESSION_STATE } from '../answers/advice.ts';
import type { Conversation, SharedLimits } from './conversation.ts';

/** A session cannot outlast its token's ceiling on time, and a short one would be lost between most calls. */
const SHORTEST_LIFETIME_MS = 10 * 60_000;
const POLL_MS = 2000;
/** Leaves the call enough of its time to run without a session. */
const MAX_POLLS = 10;

export interface Fleet {
  client: Client;
  /** Undefined for a token that does not say what it allows. */
  claims: Claims | undefined;
  conversation: Conversation;
}

export interface Entry {
  session?: Session;
  /** The job is to run in a sandbox of its own. */
  whyNone?: string;
  notice?: string;
  /** The limits that the call asks for were refused, and the session is as it was. */
  denial?: Result;
}

/** Throws only if the fleet gives no answer. */
export async function enterSession(fleet: Fleet, job: JobInput, signal: AbortSignal): Promise<Entry> {
  const { client, claims, conversation } = fleet;
  if ((claims?.limits?.timeoutMs ?? Infinity) < SHORTEST_LIFETIME_MS)
    return { whyNone: "the token's ceiling on time is too short for one" };
  if (conversation.refusal) return { whyNone: conversation.refusal };

  const asked = sharedLimitsIn(job);
  conversation.session ??= await findSession(fleet);
  const isNew = !conversation.session;
  const opening = isNew ? await open(fleet, {}, signal) : undefined;
  if (!conversation.session) return opening ?? {};
  const { id, limits, named } = conversation.session;
  const session = client.session(id);
  if (isNew) conversation.defaults = limits;

  // A lower limit is not worth what the session holds, unless that is nothing yet.
  const changes = Object.entries({ ...conversation.defaults, ...asked }).filter(([name, value]) =>
    isNew ? value !== limits[name] : value > (limits[name] ?? 0),
  );
  if (changes.length === 0) {
    const lower = Object.keys(asked).filter((name) => asked[name] !== limits[name]);
    const shared = lower.map((name) => `${name} ${limits[name]}`).join(', ');
    return { session, notice: shared && `The sandbox's limits are shared by all calls, and stay at ${shared}.` };
  }

  // Only a worker knows the policy's ceilings, and a session must not be given up for limits that are then refused.
  const trial = { ...(job.python === undefined ? { shell: 'true' } : { python: 'pass' }), limits: asked };
  const tried = isNew ? undefined : await client.run({ ...trial, image: conversation.settings.image }, { signal });
  if (tried?.outcome === 'denied') return { denial: tried };
  await session.close();
  conversation.session = undefined;
  const reopened = await open(fleet, { ...named, ...Object.fromEntries(changes) }, signal);
  return isNew
    ? reopened
    : { ...reopened, notice: `The sandbox was restarted with higher limits, and has lost ${SESSION_STATE}.` };
}

/** One that an earlier server has left, or that another has now. It holds the workspace, so a second could not open. */
export async function findSession({ client, conversation }: Fleet): Promise<Conversation['session']> {
  const found = (await client.sessions()).find(
    ({ workspace, metadata }) => workspace === conversation.workspace && metadata?.mcp === markOf(conversation),
  );
  return found && { id: found.id, limits: found.limits ?? {}, named: found.limits ?? {}, isOwn: false };
}

async function open(fleet: Fleet, limits: SharedLimits, signal: AbortSignal): Promise<Entry> {
  const { client, conversation } = fleet;
  const { settings, workspace } = conversation;
  const waiting = new AbortController();
  void giveUpWaiting(client, waiting);
  conversation.submitted++;
  try {
    const session = await client.openSession(
      { ...settings, workspace, limits, lifetimeMs: 'max', metadata: { mcp: markOf(conversation) } },
      { signal: AbortSignal.any([signal, waiting.signal]) },
    );
    conversation.session = {
      id: session.id,
      limits: (await session.status()).limits ?? {},
      named: limits,
      isOwn: true,
    };
    return { session };
  } catch (error) {
    if (waiting.signal.aborted || signal.aborted) return { whyNone: 'none could be opened in time' };
    if (!isExecfleetError(error) || error.code === 'unavailable') throw error;
    conversation.submitted--;
    if (error.details.field === 'openSession') conversation.refusal = error.message;
    return { whyNone: error.message };
  } finally {
    waiting.abort();
  }
}

async function giveUpWaiting(client: Client, waiting: AbortController): Promise<void> {
  try {
    for (let polls = 0; polls < MAX_POLLS; polls++) {
      await delay(POLL_MS, undefined, { signal: waiting.signal });
      if ((await client.status()).workers.length === 0) break;
    }
    waiting.abort();
  } catch {
    // Either the session has opened, or its own wait reports what is wrong with the fleet.
  }
}

/** Tells this server's sessions from a user's own, and from those with another image or user. */
function markOf({ settings: { image = '', user = 'job', persist = 'workspace' } }: Conversation): string {
  return digestOf({ image, user, persist });
}

function sharedLimitsIn({ limits = {} }: JobInput): SharedLimits {
  return Object.fromEntries(
    Object.entries(limits).filter(([name, value]) => typeof value === 'number' && !isOwnLimit(name)),
  ) as SharedLimits;
}

export function isOwnLimit(name: string): boolean {
  return OWN_LIMITS.some((own) => own === name);
}
