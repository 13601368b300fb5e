import { existsSync, writeFileSync } from 'node:fs';
import { cpus, release, totalmem } from 'node:os';
import { Argument, InvalidArgumentError, program } from 'commander';
import { asChart, asTable, summarise } from './report.mjs';
import { openStage } from './stage.mjs';
import { TRIALS } from './trials.mjs';

const FLOOR_TRIALS = ['shapes', 'latency', 'humaneval', 'queue'];

function positive(text) {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('It must be a positive number.');
}

program
  .name('npm run bench --')
  .addArgument(new Argument('[trials...]', 'all, unless some are named').choices(Object.keys(TRIALS)))
  .option('--rounds <count>', 'how often each contender is measured', positive, 3)
  .option('--scale <share>', 'of the full length of each trial', positive, 1)
  .option('--humaneval <file>', 'HumanEval.jsonl.gz')
  .option('--floor', `measure a minimal program in place of execfleet, in ${FLOOR_TRIALS.join(', ')}`)
  .option('--json <file>', 'where to write every measurement, if not in .cache')
  .option('--chart <file>', 'where to draw the throughput, as SVG')
  .parse();
const options = program.opts();
options.json ??= options.floor ? '.cache/floor.json' : '.cache/bench.json';
const offered = options.floor ? FLOOR_TRIALS : Object.keys(TRIALS);
const names = program.args.length > 0 ? program.args : offered;
for (const name of names) if (!offered.includes(name)) program.error(`error: the ${name} trial has no floor`);
if (options.humaneval && !existsSync(options.humaneval)) program.error(`error: there is no ${options.humaneval}`);
if (options.chart && !names.includes('throughput')) program.error('error: --chart needs the throughput trial');

// Reading these would add the same time to the start of every Node process, and flatter the command line's ratio.
delete process.env.NODE_EXTRA_CA_CERTS;

const stage = await openStage({ measuresFloor: options.floor });
const machine = `${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${release()}, Node ${process.versions.node}, Redis ${stage.redisVersion}`;
console.log(`${machine}\nEach figure is the median of its rounds, and then their range.\n`);
if (options.floor) console.log('A minimal program stands in for execfleet.\n');

const report = { machine, floor: options.floor, rounds: options.rounds, scale: options.scale, trials: {} };
try {
  for (const name of names) {
    const series = await stage.fresh((parts) => TRIALS[name](parts, options));
    report.trials[name] = typeof series === 'string' ? { skipped: series } : summarise(name, series);
    console.log(`${typeof series === 'string' ? `SKIPPED ${name}: ${series}` : asTable(name, report.trials[name])}\n`);
    writeFileSync(options.json, `${JSON.stringify(report, null, 2)}\n`);
  }
} finally {
  await stage.close();
}
if (options.chart) writeFileSync(options.chart, asChart(report.trials.throughput.figures));
console.log(`All the measurements are in ${options.json}`);
