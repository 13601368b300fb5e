import { setTimeout as delay } from 'node:timers/promises';
import {
  type ErrorDetails,
  ExecfleetError,
  isExecfleetError,
  messageOf,
  namespaceSchema,
  parseOrThrow,
} from '@execfleet/protocol';
import { withDeadline } from '@execfleet/runtime';
import type { Redis } from 'ioredis';
import { batching, type ScriptCall } from './batching.ts';
import { checkUsable } from './server-info.ts';
import { type Client, createClient, masterOf, runScript } from './topology.ts';
import { parseRedisUrl, type RedisAddress } from './url.ts';

const DEADLINE_MS = 10_000;
const RETRY_MS = 50;
/** A call that takes this long has met an outage. */
const OUTAGE_MS = 2000;

/** Errors that pass, such as those of a restart or a failover. */
const TRANSIENT = /^(LOADING|BUSY |READONLY|MASTERDOWN|NOREPLICAS|UNBLOCKED|CLUSTERDOWN|TRYAGAIN|MOVED|ASK )/;

export interface StoreConfig {
  redisUrl: string;
  namespace: string;
  /** A worker's calls wait out an outage. Anyone else's fail as `unavailable` within a deadline. */
  waitsOutOutages?: boolean;
  /** How long a call waits for a lost connection to come back. */
  reconnectMs?: number;
  /** How long a replica that has gone is still waited for. */
  replicaPatienceMs?: number;
  /** For a server, whose clients see its errors. A failed call then says where Redis is only to this function. */
  onFailure?: (error: Error) => void;
}

/** One namespace of one Redis. */
export interface Connection {
  client: Client;
  address: RedisAddress;
  namespace: string;
  /** What every key and channel of the namespace starts with. */
  prefix: string;
  /**
   * Runs `use` once Redis is there, and again if the answer is lost, so it must be safe to repeat.
   * Whatever goes wrong for good is `unavailable`. `abandoned` turns true once nobody waits for that try.
   */
  call<Reply>(use: (client: Client, abandoned: () => boolean) => Promise<Reply>): Promise<Reply>;
  script: ScriptCall;
  /** For a script that has failed. */
  refusal(message: string): Error;
  /** For commands that name no key. */
  master(): Redis;
  /** A separate connection, for blocking or subscribing. `get` reopens it if it has ended. */
  dedicated(prepare?: (redis: Redis) => void): { get(): Redis; drop(): void };
  /** How long ago this process last met an outage. */
  steadyMs(): number;
  closed: AbortSignal;
  close(): void;
}

export async function openConnection({
  redisUrl,
  namespace,
  waitsOutOutages,
  reconnectMs,
  onFailure,
}: StoreConfig): Promise<Connection> {
  const prefix = `execfleet:{${parseOrThrow(namespaceSchema, namespace, 'the namespace')}}:`;
  const address = parseRedisUrl(redisUrl);
  const client = createClient(address);
  const master = (): Redis => masterOf(client, prefix);
  const unavailable = (cause: unknown, details?: ErrorDetails) =>
    new ExecfleetError('unavailable', `Redis at ${address.label}: ${messageOf(cause)}`, details);

  // The system's own message for an outage has the address in it too.
  function failure(cause: unknown, withoutAddress: string, details?: ErrorDetails): Error {
    const error = unavailable(cause, details);
    onFailure?.(error);
    return onFailure ? new ExecfleetError('unavailable', withoutAddress, details) : error;
  }
  const refusal = (cause: unknown): Error => failure(cause, `Redis refused: ${messageOf(cause)}`, { lasting: true });

  const closing = new AbortController();
  const others = new Set<Redis>();
  /** ioredis leaves a command unsettled for as long as its connection is down. */
  const unanswered = new Set<(error: unknown) => void>();
  let lastError: unknown;
  let lastOutageAt = -Infinity;
  let reconnected: Promise<void> | undefined;

  function interrupt(error: unknown): void {
    for (const reject of unanswered) reject(error);
    // They may lead to a server that is no longer the master.
    for (const other of others) other.disconnect();
  }
  // The last of these events carries no error, and so clears it.
  for (const event of ['error', 'node error', 'ready'])
    client.on(event, (error: unknown) => {
      lastError = error;
    });
  for (const event of ['close', '-node']) client.on(event, () => interrupt(new Error('the connection was lost')));

  function interruptible<Value>(work: Promise<Value>, deadline: number): Promise<Value> {
    let forget = (): void => {};
    const interrupted = new Promise<Value>((resolve, reject) => {
      forget = () => unanswered.delete(reject);
      unanswered.add(reject);
      work.then(resolve, reject);
    });
    return withDeadline(interrupted, deadline - performance.now()).finally(forget);
  }

  function whenReady(): Promise<void> {
    reconnected ??= new Promise<void>((resolve) => client.once('ready', resolve)).then(() => {
      reconnected = undefined;
    });
    return reconnected;
  }

  async function call<Reply>(use: (client: Client, abandoned: () => boolean) => Promise<Reply>): Promise<Reply> {
    const began = performance.now();
    const deadline = waitsOutOutages ? Infinity : began + DEADLINE_MS;
    let reconnectBy: number | undefined;
    for (let cause: unknown; ; await delay(RETRY_MS)) {
      closing.signal.throwIfAborted();
      let over = false;
      try {
        // A command is held back here and not in ioredis's queue, from where it would be sent after its caller gave up.
        if (client.status !== 'ready') {
          reconnectBy ??= Math.min(deadline, performance.now() + (reconnectMs ?? Infinity));
          await interruptible(whenReady(), reconnectBy);
          reconnectBy = undefined;
        }
        return await interruptible(
          use(client, () => over),
          deadline,
        );
      } catch (error) {
        if (isExecfleetError(error)) throw error;
        if (isRefusal(error)) throw refusal(error);
        const late = performance.now() + RETRY_MS >= (reconnectBy ?? deadline);
        if (late) lastOutageAt = performance.now();
        if (late) throw failure((client.status === 'ready' ? cause : lastError) ?? error, 'Redis does not answer');
        cause = error;
      } finally {
        over = true;
        if (performance.now() - began > OUTAGE_MS) lastOutageAt = performance.now();
      }
    }
  }

  function dedicated(prepare?: (redis: Redis) => void): { get(): Redis; drop(): void } {
    let current: Redis | undefined;
    function open(): Redis {
      closing.signal.throwIfAborted();
      const redis = master().duplicate({
        retryStrategy: null,
        sentinelRetryStrategy: () => null,
        failoverDetector: false,
      });
      others.add(redis.on('error', () => {}).once('end', () => others.delete(redis)));
      prepare?.(redis);
      return redis;
    }
    return {
      get() {
        if (!current || current.status === 'end') current = open();
        return current;
      },
      drop() {
        current?.disconnect();
        current = undefined;
      },
    };
  }

  function close(): void {
    closing.abort(new ExecfleetError('unavailable', 'this client of Redis has been closed', { lasting: true }));
    interrupt(closing.signal.reason);
    client.disconnect();
  }

  try {
    await withDeadline(client.connect(), DEADLINE_MS).catch((error: unknown) => {
      throw new Error(`${messageOf(lastError ?? error)}; check that it is running, and the URL`);
    });
    // ioredis carries on in database 0 if the one that it was told to use does not exist.
    if (address.db) await withDeadline(master().select(address.db), DEADLINE_MS);
    checkUsable(await withDeadline(master().info('server'), DEADLINE_MS), address);
  } catch (error) {
    close();
    throw unavailable(error);
  }

  return {
    client,
    address,
    namespace,
    prefix,
    call,
    script: batching((name, args) => call(() => runScript(client, prefix, name, args)), refusal),
    refusal,
    master,
    dedicated,
    steadyMs: () => performance.now() - lastOutageAt,
    closed: closing.signal,
    close,
  };
}

export function isRefusal(error: unknown): boolean {
  return error instanceof Error && error.name === 'ReplyError' && !TRANSIENT.test(error.message);
}
