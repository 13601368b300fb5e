// Jobs that use a secret over inspected TLS while the faults go on, and what their server saw of them.
import { randomUUID } from 'node:crypto';
import { connect, type Result } from 'execfleet';
import { onTestFinished } from 'vitest';
import { temporaryDirectory, temporaryFile } from '../support/host/temporary.ts';
import { certificateIn, mockSite } from '../support/servers/servers.ts';
import type { Fleet } from './fleet.ts';
import { persistently } from './jobs.mjs';
import type { Evidence } from './run.ts';

export const SECRET = 'canary-of-the-fault-run';

export async function startSite() {
  const tls = certificateIn(temporaryDirectory());
  const requests: { method: string; key: string; hasSecret: boolean; time: number }[] = [];
  const { url, entry } = await mockSite(({ method, url, headers }, response) => {
    requests.push({ method, key: url.split('/')[1], hasSecret: headers['x-key'] === SECRET, time: Date.now() });
    response.end(`${headers['x-key']}\n`);
  }, tls);
  const secrets = { site: { file: temporaryFile('secret', SECRET), inject: { host: entry, header: 'X-Key' } } };
  return { url, requests, policy: { hosts: [entry], secrets }, env: { NODE_EXTRA_CA_CERTS: tls.cert } };
}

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

export function* ofEgress({ fetches: { results, requests }, events }: Evidence) {
  if (requests.some(({ method }) => method !== 'GET')) yield 'egress: a job with HttpGet alone has posted';
  if (JSON.stringify([results, events]).includes(SECRET)) yield 'egress: a secret has got out';
  const uses = events.filter(({ kind, payload }) => kind === 'egress.allowed' && payload.secrets?.includes('site'));
  for (const { id, metadata } of results) {
    const recorded = uses.filter(({ jobId }) => jobId === id);
    for (const [index, { time }] of requests.filter(({ key }) => key === metadata.key).entries()) {
      if (!(Date.parse(recorded[index]?.time) <= time))
        yield `recorded: request ${index + 1} of ${id} used a secret with no event before it`;
    }
  }
}
