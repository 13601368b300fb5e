import { startPeriodicTask, throttleErrors } from '@execfleet/runtime';
import { readAnnouncedRecord, startCleaning, startSweeping } from '@execfleet/store';
import type { WorkerContext } from '../context.ts';
import type { Intake } from '../intake/intake.ts';
import { drainWhenAsked } from '../workspaces/drain-node.ts';
import { snapshotIdleWorkspaces } from '../workspaces/idle-snapshots.ts';
import { reconcileWorkspaces } from '../workspaces/reconcile-workspaces.ts';
import { renewLeases } from './leases.ts';

const EVERY_MS = 1000;
const RECONCILE_EVERY = 3;
/** A worker that misses a heartbeat may have frozen, and then shares its jobs with its pool again. */
const LISTENING_MS = 1.5 * EVERY_MS;
const OUT_OF_TOUCH_MS = 4 * EVERY_MS;

/** A worker's background work, in tasks of their own so that nothing holds up the renewal of leases. */
export function startBackgroundTasks(context: WorkerContext, intake: Intake) {
  const { store, log, leaseMs, running, capacity, images, draining, inputs, sessions } = context;
  const everyMs = Math.min(EVERY_MS, leaseMs / 5);
  const onError = throttleErrors((reason) => log.error({ reason }, 'a background task failed'));
  let offeredSlots = 0;
  let hasLeft = false;
  let [channelOutages, outagesMadeUpFor] = [0, 0];
  let offeredSessions = sessionsOf(context);
  let heartbeatsAnswered = Promise.resolve();

  async function renew(): Promise<boolean> {
    const began = performance.now();
    await renewLeases(context, [...running.values()]);
    // A renewal counts from when it was asked for, so one that sat out an outage has bought little time.
    return performance.now() - began > everyMs;
  }

  async function beat(): Promise<void> {
    offeredSlots = slotsOf(context);
    offeredSessions = sessionsOf(context);
    const outagesSeen = channelOutages;
    // First, so that no new pool goes unnoticed, and a Redis that has lost its data releases no job without the caps.
    await Promise.all([
      store.subscribeAsWorker(context.id),
      store.setBounds(context.rules.policy.queue, { ifMissing: true }),
    ]);
    if (outagesSeen > outagesMadeUpFor) for (const input of inputs.values()) input.wake();
    outagesMadeUpFor = outagesSeen;
    await announce();
  }

  /** Tells Redis what the worker offers now. After leaving, that would make it join again. */
  async function announce(): Promise<void> {
    if (hasLeft) return;
    const pools = sendHeartbeat(context, leaseMs, intake.isFlowing(), LISTENING_MS);
    heartbeatsAnswered = Promise.allSettled([heartbeatsAnswered, pools]).then(() => {});
    intake.readPools(await pools);
  }

  async function repair(): Promise<void> {
    for (const id of await store.repairOutbox(context.id, intake.takeInSession)) intake.take(id);
    await store.deleteUnusedQueues();
  }

  function onMessage(message?: string): void {
    const [what, id = '', ...record] = message?.split(' ') ?? [];
    const announced = record.length > 0 ? readAnnouncedRecord(id, record.join(' ')) : undefined;
    if (what === 'run') intake.takeOrPassOn({ id, record: announced });
    else if (what === 'take') intake.takeInSession(id, announced);
    else if (what === 'input') inputs.get(id)?.wake();
    else if (message === undefined) {
      channelOutages++;
      heartbeat.runSoon();
    }
  }

  const renewing = startPeriodicTask(everyMs, renew, onError);
  const heartbeat = startPeriodicTask(everyMs, beat, onError);
  const others = [
    startPeriodicTask(everyMs, repair, onError),
    startSweeping(store, onError),
    startCleaning(store, onError),
    startPeriodicTask(everyMs, drainWhenAsked(context, announce), onError),
    startPeriodicTask(everyMs, () => snapshotIdleWorkspaces(context), onError),
    startPeriodicTask(RECONCILE_EVERY * everyMs, () => images.maintain(), onError),
    startPeriodicTask(RECONCILE_EVERY * everyMs, () => reconcileWorkspaces(context), onError),
  ];
  store.onWorkerMessage(context.id, onMessage);
  sessions.on('change', () => sessionsOf(context) !== offeredSessions && heartbeat.runSoon());
  store.onPoolsChange(heartbeat.runSoon);
  images.on('change', heartbeat.runSoon);
  context.languages.on('change', heartbeat.runSoon);
  store.onStop((id) => (id === undefined || running.has(id)) && renewing.runSoon());
  capacity.on('change', () => slotsOf(context) !== offeredSlots && heartbeat.runSoon());
  draining.addEventListener('abort', heartbeat.runSoon);

  return {
    announce,
    /** True while the worker is getting through to Redis, and to the queue if it has room. */
    isReady: () => !draining.aborted && intake.isFlowing() && heartbeat.succeededWithin(OUT_OF_TOUCH_MS),
    /** Stops the tasks, and takes the worker off the fleet's list. */
    leave() {
      hasLeft = true;
      for (const task of [renewing, heartbeat, ...others]) void task.stop();
      return heartbeatsAnswered.then(() => sendHeartbeat(context, 0, false));
    },
  };
}

export function sendHeartbeat(
  context: WorkerContext,
  presentMs: number,
  isFlowing: boolean,
  listeningMs = 0,
): Promise<string[]> {
  const { id, labels, store, capacity, rules, draining, workspaces } = context;
  const images = rules.policy.images.size > 0 ? context.images.states() : undefined;
  const status = {
    ...{ id, node: workspaces?.node, labels, images, slots: slotsOf(context), running: runningInSlots(context) },
    languages: context.languages.offered,
    sessions: context.sessions.size || undefined,
    ...{ memoryBytes: capacity.budgetBytes, ready: isFlowing && !draining.aborted, isolation: rules.sandbox.isolation },
    draining: workspaces?.isDraining || undefined,
  };
  const mounts = rules.policy.mounts.map(({ path }) => path);
  const resources = {
    mounts,
    secrets: [...rules.secrets.keys()],
    defaultImage: rules.policy.defaultImage,
    blobStore: context.blobs && store.backend?.id,
    sessions: sessionsOf(context),
    steps: context.stepsDirectory !== undefined,
  };
  return store.heartbeat(status, presentMs, resources, status.ready ? listeningMs : 0);
}

function slotsOf(context: WorkerContext): number {
  return context.draining.aborted ? runningInSlots(context) : context.capacity.slots;
}

function runningInSlots({ running }: WorkerContext): number {
  return [...running.values()].filter(({ takesSlot }) => takesSlot).length;
}

function sessionsOf({ sessions, rules: { policy, sandbox } }: WorkerContext): 'has room' | 'full' | undefined {
  if (sandbox.host.whyNoSessions || policy.sessions.perWorker === 0) return undefined;
  return sessions.hasRoom(policy) ? 'has room' : 'full';
}
