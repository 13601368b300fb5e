import { checkAgainstToken } from '@execfleet/policy/tokens';
import type { Claims } from '@execfleet/protocol';
import type { Store } from '@execfleet/store';
import { requireToken, type Settings } from '../settings/settings.ts';
import { archiveOf, deleteGroup, replay, stepGroup } from '../streams.ts';
import { redisBlobs } from './redis-blobs.ts';
import type { Accepted, Transport } from './transport.ts';

export function storeTransport(
  store: Store,
  settings: Settings,
  claimsOf: (token: string) => Promise<Claims>,
): Transport {
  const sources = { store, archive: () => archiveOf(store, settings) };

  function accepted(id: string, token = settings.token, subject?: string): Accepted {
    return {
      id,
      result: (signal) => store.awaitResult(id, { subject, signal }),
      output: (reading) => store.output(id, { ...reading, subject }),
      requestCancel: async () => store.cancel(id, subject ?? (await ownSubject(token))),
      sendInput: async (message) =>
        store.sendInput(id, message, await claimsOf(requireToken({ token })), { waitForRoomMs: Infinity }),
    };
  }

  // For the audit trail only: whoever can write to Redis needs no token to stop a job.
  async function ownSubject(token = settings.token): Promise<string | null> {
    const claims = token === undefined ? undefined : await claimsOf(token).catch(() => undefined);
    return claims?.sub ?? null;
  }

  const ownClaims = async (): Promise<Claims> => claimsOf(requireToken(settings));
  const subjectOf = async ({ subject }: { subject?: string }): Promise<string> => subject ?? (await ownClaims()).sub;

  return {
    orchestration: {
      listTagged: async (query) => store.listTagged(await subjectOf(query), query),
      countTagged: async (which) => store.countTagged(await subjectOf(which), which.tag),
      cancelTagged: async (which) => store.cancelTagged(await subjectOf(which), which.tag, await ownSubject()),
      callbackStatus: (id) => store.callbackStatus(id),
      callbackSecret: async () => store.callbackSecret((await ownClaims()).sub),
      rotateCallbackSecret: async (secret) => store.rotateCallbackSecret(await ownClaims(), secret),
      usage: store.usage,
    },
    async submit({ job, contents }, { token, waitForRoom, isAwaited, ...options }) {
      const claims = await claimsOf(token);
      checkAgainstToken(job, claims);
      const submission = { job, contents, token, claims };
      const admitting = { ...options, waitForRoomMs: waitForRoom ? Infinity : 0 };
      if (!isAwaited) return accepted(await store.admit(submission, admitting), token, claims.sub);
      const { id, result } = await store.admitAwaited(submission, admitting);
      return { ...accepted(id, token, claims.sub), result };
    },
    job: (id, token) => accepted(id, token),
    sessions: (token = settings.token) => ({
      list: async () => store.sessions((await claimsOf(requireToken({ token }))).sub),
      read: store.session,
      awaitOpen: async (id, signal) =>
        store.awaitSession(id, { subject: (await ownSubject(token)) ?? undefined, signal }),
      requestClose: async (id) => store.closeSession(id, await ownSubject(token)),
    }),
    revoke: async (tokenId) => ({ tokenId, jobs: await store.revoke(tokenId, await ownSubject()) }),
    inspect: (id) => store.inspect(id).then(store.withFiles),
    withContents: store.withContents,
    workspaces: async () => store.workspaces((await ownClaims()).sub),
    blobs: async (token, signal) => redisBlobs(store, await claimsOf(token), signal),
    drain: async (node, request) => store.drainNode(node, request, await ownSubject()),
    status: () => store.status(),
    read: (stream, reading) => replay(sources, stream, reading),
    stepGroup: (group, step) => stepGroup(sources, { ...group, subject: undefined }, step),
    deleteGroup: (group) => deleteGroup(store, { ...group, subject: undefined }),
    archive: sources.archive,
    close: store.close,
  };
}
