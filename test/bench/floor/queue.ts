import { Redis } from 'ioredis';
import lua from './queue.lua';

export interface Address {
  path: string;
  namespace: string;
  slots: number;
}

/** The calls of one turn of the event loop share a run of queue.lua. `onRecord` gets each job that is given a slot. */
export async function openQueue({ path, namespace, slots }: Address, onRecord: (record: string) => void = () => {}) {
  const prefix = `execfleet:{${namespace}}:`;
  const [commands, messages] = [new Redis({ path }), new Redis({ path })];
  const sha = String(await commands.script('LOAD', lua));
  let batch: { args: string[]; sent: Promise<void> } | undefined;

  async function send(args: string[]): Promise<void> {
    batch = undefined;
    const records = (await commands.evalsha(sha, 1, prefix, slots, new Date().toISOString(), args)) as string[];
    records.forEach(onRecord);
  }

  return {
    prefix,
    call(...call: [name: string, ...string[]]): Promise<void> {
      const args: string[] = [];
      batch ??= { args, sent: new Promise(setImmediate).then(() => send(args)) };
      batch.args.push(String(call.length), ...call);
      return batch.sent;
    },
    listen: (channel: string, onMessage: (message: string) => void) =>
      messages.on('message', (_, message) => onMessage(message)).subscribe(channel),
    close: () => Promise.all([commands.quit(), messages.quit()]),
  };
}
