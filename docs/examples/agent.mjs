// An agent's turns in a workspace, on two workers, one of which is restarted halfway.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { startLocalFleet } from 'execfleet/local';
import { startWorker } from './start-worker.mjs';

const fleet = await startLocalFleet({ concurrency: 0 });
const workers = await Promise.all(['one', 'two'].map((name) => startWorker(fleet.dir, `${fleet.dir}/${name}`)));
const repository = makeRepository(`${fleet.dir}/repository`);
const tests = { argv: ['python3', '-B', '-m', 'unittest', '-v'] };

const workspace = fleet.workspace('task-17');
await workspace.upload(repository);
const before = await workspace.run(tests);
console.log(before.stderr.trim().split('\n').at(-1)); // FAILED (failures=1)

const source = String(await workspace.read('mean.py'));
await workspace.write('mean.py', source.replace('//', '/'));

// The next job is queued while the workspace's worker is away, and waits for it.
const holder = workers.findIndex(({ node }) => node === before.provenance.workspace?.node);
await workers[holder]?.stop();
const job = await workspace.submit(tests);
workers[holder] = await startWorker(fleet.dir, workers[holder]?.directory ?? '');

for await (const chunk of job) process.stdout.write(chunk.text); // OK
console.log('passed:', (await job.result()).ok); // passed: true

await workspace.run({ shell: 'mkdir out && git diff > out/fix.diff' });
await workspace.download('out', `${fleet.dir}/out`);
console.log(readFileSync(`${fleet.dir}/out/fix.diff`, 'utf8')); // +    return sum(values) / len(values)

await workspace.delete();
await Promise.all(workers.map(({ stop }) => stop()));
await fleet.close();

/** @param {string} directory */
function makeRepository(directory) {
  mkdirSync(directory);
  writeFileSync(`${directory}/mean.py`, 'def mean(values):\n    return sum(values) // len(values)\n');
  writeFileSync(
    `${directory}/test_mean.py`,
    `import unittest
from mean import mean

class Mean(unittest.TestCase):
    def test_half(self):
        self.assertEqual(mean([1, 2]), 1.5)
`,
  );
  const script =
    'git init -q && git add . && git -c user.name=agent -c user.email=agent@example.com commit -qm Start && git gc -q';
  execFileSync('/bin/sh', ['-c', script], { cwd: directory });
  return directory;
}
