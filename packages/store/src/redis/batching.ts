// The calls of one script that are made in one turn of the event loop go to Redis as one command. See epilogue.lua.
import { MIB } from '@execfleet/protocol';
import type { ScriptArgs, ScriptName } from './scripts.ts';

/** So that no command keeps Redis busy for long. */
const BATCH_BOUNDS = { calls: 64, bytes: MIB };

export type ScriptCall = (name: ScriptName, ...args: ScriptArgs) => Promise<unknown>;

export type Replies = [succeeded: 0 | 1, reply: unknown][];

interface Batch {
  name: ScriptName;
  args: ScriptArgs;
  bytes: number;
  callers: { resolve(reply: unknown): void; reject(error: unknown): void }[];
}

export function batching(
  send: (name: ScriptName, args: ScriptArgs) => Promise<Replies>,
  refusal: (message: string) => Error,
): ScriptCall {
  let batches: Batch[] = [];

  function flush(): void {
    const due = batches;
    batches = [];
    for (const { name, args, callers } of due) {
      send(name, args).then(
        (replies) => {
          for (const [index, { resolve, reject }] of callers.entries()) {
            const [succeeded, reply] = replies[index] ?? [];
            if (succeeded) resolve(reply);
            else reject(refusal(String(reply)));
          }
        },
        (error: unknown) => callers.forEach(({ reject }) => void reject(error)),
      );
    }
  }

  return (name, ...args) =>
    new Promise((resolve, reject) => {
      if (batches.length === 0) setImmediate(flush);
      // A heartbeat can offer more slots, so it must not overtake the caps that were set before it.
      let batch = name === 'heartbeat' ? undefined : batches.findLast((each) => each.name === name);
      if (!batch || batch.callers.length >= BATCH_BOUNDS.calls || batch.bytes >= BATCH_BOUNDS.bytes) {
        batch = { name, args: [], bytes: 0, callers: [] };
        batches.push(batch);
      }
      batch.callers.push({ resolve, reject });
      batch.args.push(args.length);
      for (const arg of args) {
        batch.args.push(arg);
        if (typeof arg !== 'number') batch.bytes += arg.length;
      }
    });
}
