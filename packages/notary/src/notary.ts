import { fingerprintOf, readArchive } from '@execfleet/audit';
import type { Reloadable } from '@execfleet/policy';
import { DEFAULTS } from '@execfleet/protocol';
import {
  type Defer,
  type PeriodicTask,
  startOrUndo,
  startPeriodicTask,
  throttleErrors,
  waitAtMost,
  withDeadline,
} from '@execfleet/runtime';
import { openStore } from '@execfleet/store';
import type { Logger } from 'pino';
import type { NotaryConfig } from './config.ts';
import { openArchiveStore } from './copy/archive-store.ts';
import { Copier } from './copy/copier.ts';
import { expirer } from './expiry.ts';
import { lockDirectory } from './lock-directory.ts';
import { provenanceLogger } from './provenance-log.ts';
import { removalsOf } from './removals.ts';
import { Sealer } from './sealer.ts';
import { startWitnessing } from './witnessing/witnessing.ts';

const PASS_INTERVAL_MS = 250;
const UPKEEP_INTERVAL_MS = 1000;
const STALLED_MS = 4000;
const COPY_STALLED_MS = 60_000;
/** How long to wait at shutdown for the last events to be sealed. It matters only when Redis is unavailable. */
const LAST_PASS_MS = 3000;
const RECONNECT_MS = 1000;

export interface Notary extends Reloadable {
  url: string | undefined;
  /** Seals what is waiting, and then stops. */
  stop(): Promise<void>;
}

/** Resolves once the notary holds the namespace's lease, which only one notary can. */
export function startNotary(config: NotaryConfig): Promise<Notary> {
  return startOrUndo((defer) => start(config, defer));
}

async function start(config: NotaryConfig, defer: Defer): Promise<Omit<Notary, 'stop'>> {
  const { redisUrl, namespace, directory, provenanceLog, tailBytes = DEFAULTS.auditTailBytes, log } = config;
  const { writer, key, formerKeys, holder, unlock } = lockDirectory(config);
  defer(unlock);
  const archive = readArchive(directory);
  const logProvenance = provenanceLog === undefined ? undefined : provenanceLogger(provenanceLog, directory, archive);
  const onFailure = throttleErrors((reason) => log.error({ reason }, 'a call to Redis failed'));
  const store = await openStore({ redisUrl, namespace, reconnectMs: RECONNECT_MS, onFailure });
  defer(store.close);
  for (const warning of await store.checkServer()) if (!config.temporary) log.warn(warning);
  await store.rewriteAfterRestarts((warning) => log.warn(warning));

  const holdsLease = (): boolean => sealer.holdsLease;
  const archiveStore =
    config.archiveStore === undefined ? undefined : await openArchiveStore(config.archiveStore, namespace, holdsLease);
  const copier = archiveStore && new Copier(archiveStore, writer, archive, log);
  const [keys, copied] = [[key, ...formerKeys], () => copier?.copied];
  const removals = removalsOf(namespace, key, formerKeys);
  const sealer: Sealer = new Sealer({
    store,
    writer,
    keys,
    removals,
    holder,
    directory,
    tailBytes,
    archiveStore,
    copied,
    log,
  });
  defer(() => sealer.releaseLease().catch(() => {}));
  await sealer.start();
  const { witnesses = [] } = config;
  const witnessing =
    witnesses.length > 0
      ? await startWitnessing({ witnesses, archive, directory, latest: () => writer.state, log })
      : undefined;
  if (witnessing) defer(witnessing.stop);
  const copying = copier && keepCopying(copier, log, defer);
  const sealing = repeat(
    PASS_INTERVAL_MS,
    () => sealer.pass().finally(witnessing?.wake),
    log,
    'the notary is not sealing',
  );
  const logging =
    logProvenance && repeat(2 * PASS_INTERVAL_MS, logProvenance, log, 'could not write the provenance log');
  defer(async () => {
    const sealed = lastPass(sealing, () => sealer.pass());
    // Closing the store fails a pass that is waiting for Redis. The pass must end before the directory is unlocked.
    await withDeadline(sealed, LAST_PASS_MS).catch(store.close);
    await sealed;
    if (logging) await lastPass(logging, logProvenance);
  });
  await sealing.firstPass;
  if (config.retentionMs !== undefined) {
    const expire = expirer({ store, writer, archive, removals, sealer, copier, retentionMs: config.retentionMs });
    const expiring = repeat(UPKEEP_INTERVAL_MS, expire, log, 'could not remove expired events');
    defer(() => waitAtMost(expiring.stop(), LAST_PASS_MS));
  }

  const whyNotReady = (): string | undefined =>
    writer.state.broken?.problem ??
    (sealing.succeededWithin(STALLED_MS) ? undefined : 'the notary is not getting through to Redis, or to its disk');
  const isCopying = copying && (() => copying.succeededWithin(COPY_STALLED_MS));
  const api =
    config.api &&
    (await (
      await import('./serve-archive.ts')
    ).serveArchive(config.api, { store, archive, namespace, whyNotReady, witnessing, isCopying, log }));
  if (api) defer(api.stop);
  log.info(
    { url: api?.url, origin: writer.origin, key: fingerprintOf(key), sealed: writer.state.size },
    'notary ready',
  );
  return { url: api?.url, usePolicy() {}, useTrust: (trust) => api?.useTrust(trust) };
}

function keepCopying(copier: Copier, log: Logger, defer: Defer): PeriodicTask {
  const copying = repeat(UPKEEP_INTERVAL_MS, () => copier.pass(), log, 'could not copy the archive to its store');
  defer(() =>
    waitAtMost(
      lastPass(copying, () => copier.pass({ isLast: true })),
      LAST_PASS_MS,
    ),
  );
  return copying;
}

function repeat(ms: number, pass: Parameters<typeof startPeriodicTask>[1], log: Logger, failure: string): PeriodicTask {
  return startPeriodicTask(
    ms,
    pass,
    throttleErrors((reason) => log.error({ reason }, failure)),
  );
}

async function lastPass(task: PeriodicTask, pass: () => Promise<unknown>): Promise<void> {
  await task.stop();
  await pass().catch(() => {});
}
