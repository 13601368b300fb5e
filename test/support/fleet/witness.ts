import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { listening } from '../servers/servers.ts';
import { commandLine } from './cli.ts';

const sizeOf = (note: string) => Number(note.split('\n')[1]);

/** A real witness of one log, in a state directory that has nothing of a fleet's. It can be killed and started again. */
export async function witnessProcess(name: string, logKey: string) {
  const { dir, cli, witness } = commandLine();
  const key = (await cli(['witness', 'init', name])).stdout.trim();
  writeFileSync(`${dir}/witness/logs`, logKey);
  let running = await witness();
  let target: string | undefined = running.url;

  // The URL stays the same through a restart. Listening again on one port could find it taken.
  const front = createServer((incoming, outgoing) => {
    if (!target) return void incoming.socket.destroy();
    const onward = request(`${target}${incoming.url}`, { method: incoming.method, agent: false }, (answer) =>
      answer.on('error', () => outgoing.destroy()).pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on('error', () => outgoing.destroy()));
  });
  const url = `http://127.0.0.1:${await listening(front)}`;
  const path = `/${createHash('sha256').update(logKey.split('+')[0]).digest('hex')}/checkpoint`;
  const latest = () => fetch(running.url + path).then((response) => (response.ok ? response.text() : undefined));

  return {
    ...{ dir, cli, key, latest },
    /** For a notary's list. */
    line: `${key} ${url}`,
    running: () => running,
    size: async () => sizeOf((await latest()) ?? '\n0'),
    sizeOnDisk: () => sizeOf(JSON.parse(readFileSync(`${dir}/witness/state.json`, 'utf8')).checkpoints[0] ?? '\n0'),
    async kill() {
      target = undefined;
      running.subprocess.kill('SIGKILL');
      await running.subprocess;
    },
    async start() {
      running = await witness();
      target = running.url;
    },
  };
}
