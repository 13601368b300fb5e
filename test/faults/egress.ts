// Jobs that use a secret over inspected TLS while the faults go on, and what their server saw of them.
import { randomUUID } from 'node:crypto';
import { type AuditEvent, connect, type Result } from 'execfleet';
import { onTestFinished } from 'vitest';
import type { Fleet } from './fleet.ts';
import { persistently } from './jobs.mjs';
import { SECRET } from './site.ts';

/** Runs one such job after another. The returned function stops that. */
export async function keepFetching({ site, waysToStore, tokenFor }: Fleet) {
  const token = await tokenFor('fetcher', { capabilities: ['ShellExecute', 'HttpGet'], secrets: ['site'] });
  const client = await connect({ ...waysToStore.direct, token });
  const results: Result[] = [];
  let goesOn = true;
  async function fetchAll() {
    while (goesOn) {
      const key = randomUUID();
      const shell = `curl -s --rate 5/s '${site.url}/${key}/[1-5]'; curl -s -d a ${site.url}/${key}`;
      const job = { shell, secrets: { KEY: 'site' }, idempotencyKey: key, metadata: { key } };
      results.push(await persistently(async () => (await client.submit(job)).result()));
    }
  }
  const fetching = fetchAll();
  onTestFinished(() => {
    goesOn = false;
    return client.close();
  });
  return async () => {
    goesOn = false;
    await fetching;
    return { results, requests: site.requests };
  };
}

type Fetches = Awaited<ReturnType<Awaited<ReturnType<typeof keepFetching>>>>;

export function* ofEgress({ fetches: { results, requests }, events }: { fetches: Fetches; events: AuditEvent[] }) {
  if (requests.some(({ method }) => method !== 'GET')) yield 'egress: a job with HttpGet alone has posted';
  if ([...results, ...events].some((each) => JSON.stringify(each).includes(SECRET)))
    yield 'egress: a secret has got out';
  const uses = events.filter(({ kind, payload }) => kind === 'egress.allowed' && payload.secrets?.includes('site'));
  for (const { id, metadata } of results) {
    const recorded = uses.filter(({ jobId }) => jobId === id);
    for (const [index, { time }] of requests.filter(({ key }) => key === metadata.key).entries()) {
      if (!(Date.parse(recorded[index]?.time) <= time))
        yield `recorded: request ${index + 1} of ${id} used a secret with no event before it`;
    }
  }
}
