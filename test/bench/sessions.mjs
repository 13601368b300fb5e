// What is measured of sessions. Each function gives one round's figures.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { millisecondsFor, quantile } from './support.mjs';

const IDLE_SESSIONS = 200;

/** The pause lets the fleet finish whatever it does after a job. */
export async function medianOf(count, measure) {
  const times = [];
  for (let at = 0; at < count; at++) times.push(await delay(20).then(measure));
  return quantile(times, 0.5);
}

export async function runIn(session, job) {
  const result = await session.run(job);
  if (!result.ok) throw new Error(`a job failed: ${JSON.stringify(result)}`);
}

export async function toFirstResult(client, request, job) {
  let session;
  const ms = await millisecondsFor(async () => {
    session = await client.openSession(request);
    await runIn(session, job);
  });
  await session.close();
  return ms;
}

export async function echoOf(client, keystrokes) {
  const session = await client.openSession();
  const shell = await session.spawn({ argv: ['bash', '--norc'], pty: {} });
  const output = shell.output();
  async function sees(text) {
    while (!(await output.next()).value.text.includes(text));
  }
  await sees('$ ');
  const ms = await medianOf(keystrokes, () => millisecondsFor(() => Promise.all([shell.write('x'), sees('x')])));
  await session.close();
  return ms;
}

/** The memory is the whole machine's, so that it has the kernel's share too. */
export async function idleCostOf(client, pids, seconds) {
  const [freeBefore, sessions] = [await settledAvailable(), []];
  for (let at = 0; at < IDLE_SESSIONS; at++) {
    sessions.push(await client.openSession({ limits: { memoryBytes: '32m' } }));
    await runIn(sessions[at], { argv: ['true'] });
  }
  const each = (freeBefore - (await settledAvailable())) / IDLE_SESSIONS;
  const processes = pids.flatMap(withDescendants);
  const cpuNs = () => processes.reduce((sum, pid) => sum + runTimeOf(pid), 0);
  const before = cpuNs();
  await delay(seconds * 1000);
  const percent = (cpuNs() - before) / seconds / 1e7;
  await Promise.all(sessions.map((session) => session.close()));
  return { 'MB each': each, '% of a core in all': percent };
}

async function settledAvailable() {
  await delay(3000);
  return (/MemAvailable:\s*(\d+)/.exec(readFileSync('/proc/meminfo', 'utf8'))[1] * 1024) / 1e6;
}

function withDescendants(pid) {
  const children = threadFiles(pid, 'children').flatMap((text) => text.split(' ').filter(Boolean));
  return [pid, ...children.flatMap(withDescendants)];
}

/** In nanoseconds, since hundreds of processes that each ran for less than a clock tick would add up to nothing. */
function runTimeOf(pid) {
  return threadFiles(pid, 'schedstat').reduce((sum, text) => sum + Number.parseInt(text, 10), 0);
}

function threadFiles(pid, name) {
  return readdirSync(`/proc/${pid}/task`).map((thread) => readFileSync(`/proc/${pid}/task/${thread}/${name}`, 'utf8'));
}
