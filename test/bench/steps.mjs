// What is measured of steps. Each function gives one round's figures.
import { readFileSync } from 'node:fs';
import { CONCURRENCY, millisecondsFor, rateOver } from './support.mjs';

const CASES = 100;
const ROUND_TRIPS = 10_000;

const SQUARE = '#include <stdio.h>\nint main() { long n; scanf("%ld", &n); printf("%ld\\n", n * n); }';

/** Resolves to the files of a job that runs a small C program as /workspace/main. */
export async function compiled(client) {
  const job = { argv: ['cc', '-O2', '-w', 'main.c', '-o', 'main'], files: { 'main.c': SQUARE }, collect: ['main'] };
  return (await client.run(job)).files;
}

export function casesAsJobs({ client }, files, seconds) {
  return costOf(seconds, 4 * CONCURRENCY, 1, async (n) => {
    const { stdout } = await client.run({ argv: ['/workspace/main'], files, stdin: `${n}\n` });
    if (stdout !== `${n * n}\n`) throw new Error(`a case gave ${stdout}`);
  });
}

export function casesAsSteps({ run }, files, seconds) {
  const caseOf = (n) => ({ argv: ['./main'], stdin: `${n}\n`, expect: { stdout: `${n * n}\n` }, discard: true });
  const steps = Array.from({ length: CASES }, (_, n) => caseOf(n));
  return costOf(seconds, CONCURRENCY, CASES, () => run({ files, steps }));
}

/** The start of the two sandboxes is included. */
export async function roundTripUs({ run }) {
  const interactor = { shell: `n=0; while [ $((n += 1)) -le ${ROUND_TRIPS} ]; do echo $n; read answer; done` };
  const ms = await millisecondsFor(() => run({ steps: [{ argv: ['cat'], interactor }] }));
  return (1000 * ms) / ROUND_TRIPS;
}

async function costOf(seconds, inFlight, casesEach, run) {
  const before = machineCpuMs();
  const { jobs, rate } = await rateOver(seconds, inFlight, run);
  return { 'CPU ms a case': (machineCpuMs() - before) / (jobs * casesEach), 'cases/s': rate * casesEach };
}

/** The whole machine's, so that it has the kernel's own threads too. */
function machineCpuMs() {
  const [user, nice, system, , , interrupts, softInterrupts] = readFileSync('/proc/stat', 'utf8')
    .match(/\d+/g)
    .map(Number);
  return 10 * (user + nice + system + interrupts + softInterrupts);
}
