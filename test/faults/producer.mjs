// A producer that may be killed at any moment. Each line on stdin says how far through the jobs it may go.
import { appendFileSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { connect } from 'execfleet';
import { persistently } from './jobs.mjs';

const orders = JSON.parse(process.argv[2]);
const { log, index, producers, tokens } = orders;
const note = (entry) => appendFileSync(log, `${JSON.stringify(entry)}\n`);
const client = await persistently(connect);
const jobs = (await import(`../${orders.jobs}`)).jobsFor(client, orders);

async function submit(number, isRepeat) {
  const subject = number % tokens.length;
  const job = await jobs.make(number, subject);
  const options = { waitForRoom: true, token: tokens[subject] };
  const send = async () => note({ number, id: (await client.submit(job, options)).id });
  note({ number });
  if (job.idempotencyKey) return persistently(send);
  // Without a key, a job that may have been accepted must not be sent again.
  if (!isRepeat) await send().catch((error) => error.code === 'unavailable' || Promise.reject(error));
}

const earlier = readFileSync(log, 'utf8').split('\n').filter(Boolean);
const reached = earlier.reduce((most, line) => Math.max(most, JSON.parse(line).number), index - producers);
// It goes over some old ground, as one that had not saved its place would.
let number = Math.max(index, reached - 10 * producers);
for await (const line of createInterface({ input: process.stdin })) {
  for (; number < Number(line); number += producers) await submit(number, number <= reached);
}
await client.close();
