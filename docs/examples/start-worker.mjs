// For the examples: starts `execfleet worker` as a process of its own, and resolves once it takes jobs.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/**
 * @param {string} fleetDirectory
 * @param {string} directory for its workspaces
 */
export async function startWorker(fleetDirectory, directory, concurrency = 10) {
  const cli = fileURLToPath(new URL('cli.js', import.meta.resolve('execfleet')));
  const flags = [
    '--dir',
    fleetDirectory,
    '--data-dir',
    directory,
    '--concurrency',
    `${concurrency}`,
    '--allow-missing',
    'cgroup',
  ];
  const child = spawn(process.execPath, [cli, 'worker', ...flags], { stdio: ['ignore', 'ignore', 'pipe'] });
  const ended = once(child, 'exit');
  await new Promise((ready, fail) => {
    let log = '';
    child.stderr.on('data', (text) => {
      log += text;
      if (log.includes('worker ready')) ready(undefined);
    });
    void ended.then(() => fail(new Error(log)));
  });
  const node = readFileSync(`${directory}/node-id`, 'utf8').trim();
  return { directory, node, stop: () => child.kill() && ended };
}
