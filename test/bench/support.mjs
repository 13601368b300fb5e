import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';

export const CLI = resolve('dist/cli.js');
export const CONCURRENCY = 10;
export const TRUE = { argv: ['/usr/bin/true'] };

export function quantile(values, share) {
  const sorted = values.toSorted((one, other) => one - other);
  const place = share * (sorted.length - 1);
  const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return below + (above - below) * (place % 1);
}

export async function millisecondsFor(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Keeps `inFlight` calls going, until the time or the count is up. */
export async function rateOver(seconds, inFlight, run, most = Infinity) {
  const began = performance.now();
  let jobs = 0;
  async function keepGoing() {
    while (performance.now() - began < seconds * 1000 && jobs < most) await run(jobs++);
  }
  await Promise.all(Array.from({ length: inFlight }, keepGoing));
  return { jobs, rate: jobs / ((performance.now() - began) / 1000) };
}

/** Its log goes to a file, as a service's would. Resolves once that has `ready` in it, if that is given. */
export async function startProcess([file, ...args], ready, env = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'execfleet-bench-'));
  const fd = openSync(`${directory}/log`, 'w');
  const child = spawn(file, args, { stdio: ['ignore', fd, fd], env: { ...process.env, ...env } });
  closeSync(fd);
  let [log, hasEnded] = ['', false];
  const ended = once(child, 'exit').then(() => {
    log = readFileSync(`${directory}/log`, 'utf8').slice(-2000);
    hasEnded = true;
    rmSync(directory, { recursive: true });
    return log;
  });
  for (; ready && !ready.test(log); await delay(20)) {
    if (hasEnded) throw new Error(`${args.join(' ')} has ended: ${log}`);
    log = readFileSync(`${directory}/log`, 'utf8');
  }
  return { pid: child.pid, log, ended, stop: () => child.kill() && ended };
}

export const startCommand = (args, ready, env) => startProcess([process.execPath, CLI, ...args], ready, env);

/** In MB, now and at its highest. */
export function memoryOf(pid) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const [now, peak] = ['VmRSS', 'VmHWM'].map((name) => (new RegExp(`${name}:\\s*(\\d+)`).exec(status)[1] * 1024) / 1e6);
  return { now, peak };
}

/** Of the process and its threads, and not its children. */
export function cpuMsOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
  return (Number(fields[11]) + Number(fields[12])) * 10;
}
