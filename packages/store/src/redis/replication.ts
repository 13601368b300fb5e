// Writes that a failover must not undo.
import { batching, type Replies, type ScriptCall } from './batching.ts';
import type { Connection } from './connection.ts';
import type { ScriptArgs, ScriptName } from './scripts.ts';
import { parseInfo } from './server-info.ts';
import { runScript } from './topology.ts';

const WAIT_MS = 500;
const COUNT_FRESH_MS = 1000;
const DEFAULT_PATIENCE_MS = 5000;

/** Runs a script, and resolves once enough replicas have what it wrote. The script may run more than once. */
export type Replicated = ScriptCall;

interface Write {
  name: ScriptName;
  args: ScriptArgs;
  replicas: number;
  abandoned(): boolean;
  resolve(replies: Replies): void;
  reject(error: unknown): void;
}

export function createReplicated(connection: Connection, patienceMs = DEFAULT_PATIENCE_MS): Replicated {
  const { prefix, address } = connection;
  // WAIT blocks its connection, and covers only the writes that were made on it.
  const dedicated = connection.dedicated();
  const replicasNeeded = address.replicas === undefined ? detectReplicas(connection, patienceMs) : undefined;
  const queued: Write[] = [];
  let [flushing, hadNone] = [false, false];

  // Writes that arrive during one WAIT share the next.
  async function flush(): Promise<void> {
    flushing = true;
    while (queued.length > 0) {
      const writes = queued.splice(0).filter(({ abandoned }) => !abandoned());
      await writeTogether(writes).catch((error: unknown) => {
        dedicated.drop();
        for (const { reject } of writes) reject(error);
      });
    }
    flushing = false;
  }

  async function writeTogether(writes: Write[]): Promise<void> {
    if (writes.length === 0) return;
    const redis = dedicated.get();
    const needed = Math.max(...writes.map(({ replicas }) => replicas));
    const replies = writes.map(({ name, args }) => runScript(redis, prefix, name, args));
    await Promise.allSettled(replies);
    // A script that was repeated may have written nothing, and then there would be nothing to wait for.
    const [, confirmed] = await Promise.all([
      runScript(redis, prefix, 'replicationBarrier', [0]),
      redis.wait(needed, WAIT_MS),
    ]);
    const shortfall = new Error(`only ${confirmed} of the ${needed} replicas needed have confirmed the write`);
    for (const [index, { resolve, reject }] of writes.entries()) {
      replies[index]?.then((reply) => (confirmed >= needed ? resolve(reply) : reject(shortfall)), reject);
    }
  }

  const send = (name: ScriptName, args: ScriptArgs): Promise<Replies> =>
    connection.call(async (client, abandoned) => {
      const counting = replicasNeeded?.() ?? address.replicas ?? 0;
      // If there was no replica before, the script does not wait for the count. If one has come, it is run again.
      const [replicas, replies] = await Promise.all([counting, hadNone && runScript(client, prefix, name, args)]);
      hadNone = replicas === 0;
      if (replicas === 0) return replies || runScript(client, prefix, name, args);
      return new Promise<Replies>((resolve, reject) => {
        queued.push({ name, args, replicas, abandoned, resolve, reject });
        if (!flushing) void flush();
      });
    });
  return batching(send, connection.refusal);
}

/** One, while the master has a replica and for a while after: the two may have been cut off from each other. */
function detectReplicas({ master }: Connection, patienceMs: number): () => Promise<number> {
  let counted: { at: number; done: Promise<void> } | undefined;
  let history: string | undefined;
  let present = false;
  let missedAt = -Infinity;

  async function count(): Promise<void> {
    const info = await master().info('replication');
    const [online, { master_replid: replid }] = [/^slave\d+:.*state=online/m.test(info), parseInfo(info)];
    // A master that has just been promoted may well have been the only replica.
    if (replid !== history) missedAt = -Infinity;
    else if (present && !online) missedAt = performance.now();
    [present, history] = [online, replid];
  }

  return async () => {
    if (!counted || performance.now() - counted.at > COUNT_FRESH_MS) counted = { at: performance.now(), done: count() };
    await counted.done;
    return present || performance.now() - missedAt < patienceMs ? 1 : 0;
  };
}
