// A producer that may be killed at any moment. Each line on stdin says how far through the jobs it may go.
import { appendFileSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { connect } from 'execfleet';
import { jobFor, persistently } from './jobs.mjs';

const { directory, log, subject, subjects } = JSON.parse(process.argv[2]);
const note = (entry) => appendFileSync(log, `${JSON.stringify(entry)}\n`);
const client = await persistently(connect);

async function submit(number, isRepeat) {
  const job = jobFor(directory, number, subject);
  const send = async () => note({ number, id: (await client.submit(job, { waitForRoom: true })).id });
  note({ number });
  if (job.idempotencyKey) return persistently(send);
  // Without a key, a job that may have been accepted must not be sent again.
  if (!isRepeat) await send().catch((error) => error.code === 'unavailable' || Promise.reject(error));
}

const earlier = readFileSync(log, 'utf8').split('\n').filter(Boolean);
const reached = Math.max(subject - subjects, ...earlier.map((line) => JSON.parse(line).number));
// It goes over some old ground, as one that had not saved its place would.
let number = Math.max(subject, reached - 10 * subjects);
for await (const line of createInterface({ input: process.stdin })) {
  for (; number < Number(line); number += subjects) await submit(number, number <= reached);
}
await client.close();
