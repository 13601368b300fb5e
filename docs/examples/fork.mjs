// Forks a workspace eight ways on two workers, tries a different edit in each fork, and keeps the one whose tests pass.
import { startLocalFleet } from 'execfleet/local';
import { startWorker } from './start-worker.mjs';

const fleet = await startLocalFleet({ concurrency: 0 });
const workers = await Promise.all(['one', 'two'].map((name) => startWorker(fleet.dir, `${fleet.dir}/${name}`, 4)));

const main = fleet.workspace('main');
await main.write('calc.py', 'def power(a, b):\n    return a ? b\n');
await main.write('test_calc.py', 'from calc import power\nassert power(2, 5) == 32\n');
const base = await main.snapshot();

const attempts = await Promise.all(
  ['+', '-', '*', '/', '%', '^', '**', '>>'].map(async (operator, number) => {
    const fork = fleet.workspace(`fork-${number}`);
    await fork.restore(base);
    await fork.write('calc.py', String(await fork.read('calc.py')).replace('?', operator));
    return { fork, operator, result: await fork.run({ argv: ['python3', '-B', 'test_calc.py'] }) };
  }),
);
console.log('nodes used:', new Set(attempts.map(({ result }) => result.provenance.workspace?.node)).size); // nodes used: 2

const winner = attempts.find(({ result }) => result.ok);
console.log('the tests pass with', winner?.operator); // the tests pass with **
if (winner) await main.restore(await winner.fork.snapshot());
await Promise.all(attempts.map(({ fork }) => fork.delete()));
console.log(
  String(await main.read('calc.py'))
    .trim()
    .split('\n')[1]
    ?.trim(),
); // return a ** b

await main.delete();
await Promise.all(workers.map(({ stop }) => stop()));
await fleet.close();
