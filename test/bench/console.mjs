// Runs many real jobs, and then times a fresh gateway's answers about them, and the console's first page.
// Usage: node console.mjs [JOBS]. The fleet's state is kept, so a second run only measures.
import { resolve } from 'node:path';
import { startLocalFleet } from 'execfleet/local';
import { launchChromium } from '../browser/chromium.mjs';
import { memoryOf, quantile, rateOver, startCommand } from './support.mjs';

const JOBS = Number(process.argv[2] ?? 100_000);
const dir = resolve('.cache/bench-console');

const fleet = await startLocalFleet({ dir });
const issue = (subject, roles) => fleet.issueToken({ subject, roles, ttl: '12h' });
const tokens = await Promise.all(Array.from({ length: 20 }, (_, at) => issue(`team-${at}`)));
const done = Object.values((await fleet.status()).outcomes).reduce((sum, jobs) => sum + jobs, 0);
const jobAt = (at) => ({
  argv: [at % 5000 === 0 ? '/opt/denied' : 'echo', `job ${at}`, 'with a few more words'],
  tags: { batch: String(Math.floor(at / 10_000)) },
  metadata: { student: `s${at % 1000}`, attempt: at % 3 },
});
await rateOver(Infinity, 20, (at) => fleet.run(jobAt(done + at), { token: tokens[at % 20] }), JOBS - done);
await fleet.checkpoint();
const operator = await issue('operator', ['operator']);

async function freshGateway() {
  const gateway = await startCommand(['gateway', '--dir', dir, '--port', '0'], /gateway ready/);
  const url = /http:[/\d.:]+/.exec(gateway.log)[0];
  const get = async (path, token = operator) =>
    (await fetch(`${url}/v1/${path}`, { headers: { authorization: `Bearer ${token}` } })).json();
  return { ...gateway, url, get };
}

async function timed(work) {
  const began = performance.now();
  await work();
  return Math.round(performance.now() - began);
}

const figures = {};
let gateway = await freshGateway();
const idleMb = memoryOf(gateway.pid).now;
figures['first page, cold (ms)'] = await timed(() => gateway.get('jobs'));
figures['and then the rest (ms)'] = await timed(async () => {
  while ((await gateway.get('jobs')).coverage.progress < 1);
});
const { jobs, total } = await gateway.get('jobs?outcome=denied');
figures.jobs = (await gateway.get('jobs')).total;
figures['of them denied'] = total;
figures['a first search, until it has read every record (ms)'] = await timed(async () => {
  while ((await gateway.get('jobs?search=s17')).coverage.progress < 1);
});
figures['of them by one student'] = (await gateway.get('jobs?hasMetadata=student:s17')).total;
figures['memory added (MB)'] = Math.round(memoryOf(gateway.pid).now - idleMb);
const oldest = jobs.at(-1);
const asked = [
  ['jobs'],
  ['jobs?outcome=denied'],
  [`jobs?subject=team-7&until=${jobs[1].submittedAt}`],
  ['jobs?limit=50', tokens[3]],
  ['jobs?search=student:s17+words'],
  ['jobs?hasMetadata=student:s17'],
  ['jobs?hasTag=batch:0'],
  ['activity?period=7d'],
  [`jobs/${oldest.id}/history`],
];
for (const [path, token] of asked) {
  const times = [];
  for (let round = 0; round < 21; round++) times.push(await timed(() => gateway.get(path, token)));
  figures[`${path.slice(0, 28)}${token ? ', as a subject' : ''} (median ms)`] = quantile(times, 0.5);
}
figures['verifying (ms)'] = await timed(async () => {
  while ((await gateway.get('verification')).state === 'checking');
});
figures.verdict = (await gateway.get('verification')).state;
await gateway.stop();

gateway = await freshGateway();
const browser = await launchChromium();
const page = await browser.newPage();
await page.goto(gateway.url);
await page.getByLabel('Token').fill(operator);
await page.evaluate("location.hash = '#/jobs'");
figures['in Chromium, from signing in to the first rows, cold (ms)'] = await timed(async () => {
  await page.keyboard.press('Enter');
  await page.locator('tbody tr').first().waitFor();
});
await browser.close();
await gateway.stop();
await fleet.close();
console.table(figures);
