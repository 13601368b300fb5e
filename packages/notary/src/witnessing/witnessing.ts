// Has the witnesses cosign the notary's checkpoints. Each has a task of its own, and sealing waits for none of them.
import { setMaxListeners } from 'node:events';
import { type Archive, archiveFiles, type Witness, writeCosigned } from '@execfleet/audit';
import { ExecfleetError, messageOf, quote } from '@execfleet/protocol';
import { startPeriodicTask, throttleErrors, waitAtMost } from '@execfleet/runtime';
import type { Logger } from 'pino';
import { Cosignatures } from './cosignatures.ts';
import { Rounds } from './rounds.ts';
import { ConflictError, WitnessClient } from './witness-client.ts';

const PASS_INTERVAL_MS = 250;
/** The pause after a failure doubles up to this. */
const LONGEST_PAUSE_MS = 4000;
/** How long to wait at shutdown for the last checkpoint to be cosigned. */
const LAST_PASS_MS = 2000;

export interface WitnessStatus {
  name: string;
  /** How many events it has not cosigned. */
  behind: number;
  /** Whether its last request ended in a cosignature. */
  isUp: boolean;
  /** Whether it has reported another history of the log since it last cosigned. */
  isInConflict: boolean;
}

export interface Witnessing {
  /** Call this when there may be a new checkpoint. */
  wake(): void;
  status(): WitnessStatus[];
  stop(): Promise<void>;
}

interface WitnessingOptions {
  witnesses: Witness[];
  archive: Archive;
  directory: string;
  latest(): { checkpoint: string; size: number };
  log: Logger;
}

interface Link {
  name: string;
  client: WitnessClient;
  logFailure(error: unknown): void;
  /** The checkpoint that it is being asked to cosign, and the last one that it did. */
  sending?: string;
  signed?: string;
  failures: number;
  retryAt: number;
  isInConflict: boolean;
}

export async function startWitnessing({
  witnesses,
  archive,
  directory,
  latest,
  log,
}: WitnessingOptions): Promise<Witnessing> {
  const links = witnesses.map((witness) => linkTo(witness, archive, log));
  const [rounds, cosignatures, stopping] = [new Rounds<Link>(), new Cosignatures(), new AbortController()];
  setMaxListeners(links.length + 1, stopping.signal);
  for (const note of await archive.cosigned()) cosignatures.add(note);
  let isSaved = true;

  async function save(): Promise<void> {
    if (!isSaved) writeCosigned(archiveFiles(directory), cosignatures.notes());
    isSaved = true;
  }

  /** Resolves to true if there is a later checkpoint to send. */
  async function pass(link: Link): Promise<boolean> {
    if (performance.now() < link.retryAt) return false;
    const answering = links.filter(({ failures }) => failures === 0);
    const note = rounds.next(link, latest().checkpoint, answering);
    if (note !== link.signed && !(await ask(link, note))) return false;
    rounds.signed(link, note);
    return note !== latest().checkpoint;
  }

  async function ask(link: Link, note: string): Promise<boolean> {
    link.sending = note;
    try {
      cosignatures.add(note + (await link.client.cosign(note, stopping.signal)));
      if (link.failures > 0) log.info({ witness: link.name }, 'a witness is cosigning again');
      Object.assign(link, { signed: note, failures: 0, isInConflict: false });
      isSaved = false;
      saving.runSoon();
      return true;
    } catch (error) {
      rounds.failed(link);
      link.retryAt = performance.now() + Math.min(PASS_INTERVAL_MS * 2 ** link.failures++, LONGEST_PAUSE_MS);
      link.isInConflict ||= error instanceof ConflictError;
      if (!stopping.signal.aborted) link.logFailure(error);
      return false;
    } finally {
      link.sending = undefined;
      cosignatures.prune([rounds.checkpoint, ...links.map(({ sending }) => sending)]);
    }
  }

  const logSavingError = throttleErrors((reason) => log.error({ reason }, 'could not store the cosignatures'));
  const saving = startPeriodicTask(4 * PASS_INTERVAL_MS, save, logSavingError);
  const running = links.map((link) => ({
    link,
    task: startPeriodicTask(PASS_INTERVAL_MS, () => pass(link), link.logFailure),
  }));

  return {
    wake() {
      for (const { link, task } of running) if (link.signed !== latest().checkpoint) task.runSoon();
    },
    status: () =>
      links.map(({ name, signed, failures, isInConflict }) => ({
        name,
        behind: latest().size - cosignatures.sizeFor(name),
        isUp: signed !== undefined && failures === 0,
        isInConflict,
      })),
    async stop() {
      const { checkpoint } = latest();
      const lastPasses = Promise.all(
        running.map(async ({ link, task }) => {
          await task.stop();
          if (link.signed !== checkpoint && !stopping.signal.aborted) await ask(link, checkpoint);
        }),
      );
      await waitAtMost(lastPasses, LAST_PASS_MS);
      stopping.abort();
      await lastPasses;
      await saving.stop();
      await save().catch(logSavingError);
    },
  };
}

function linkTo(witness: Witness, archive: Archive, log: Logger): Link {
  const { name, url } = witness;
  if (url === undefined)
    throw new ExecfleetError(
      'invalid_args',
      `the notary needs the URL of the witness ${quote(name)}; put it after that witness's key`,
    );
  const logConflict = throttleErrors((reason) =>
    log.error(
      { witness: name, reason },
      'WITNESS CONFLICT: a witness says that it has seen another history of this log',
    ),
  );
  const logOther = throttleErrors((reason) => log.warn({ witness: name, reason }, 'a witness is not cosigning'));
  return {
    name,
    client: new WitnessClient(witness, url, archive),
    logFailure: (error) => (error instanceof ConflictError ? logConflict : logOther)(messageOf(error)),
    failures: 0,
    retryAt: 0,
    isInConflict: false,
  };
}
