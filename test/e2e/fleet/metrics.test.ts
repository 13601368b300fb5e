import { readFileSync } from 'node:fs';
import { connect } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine, sharedHost } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { asUser } from '../../support/redis/acl.ts';
import { useRedis } from '../../support/redis/redis.ts';

const redis = useRedis();

/** By each series' name, with its labels but for the fleet's. */
async function scrape(url: string | undefined): Promise<Record<string, number>> {
  const response = await fetch(`${url}/metrics`);
  expect(response.headers.get('content-type')).toMatch(/^text\/plain; version=0.0.4/);
  const lines = (await response.text()).split('\n').filter((line) => line && !line.startsWith('#'));
  expect(lines.filter((line) => !line.includes('fleet="default"'))).toEqual([]);
  const bare = lines.map((line) => line.replace(/,fleet="default"|fleet="default",|\{fleet="default"\}/, ''));
  return Object.fromEntries(bare.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
}

test('each process reports the queue, the lag and its own work, with no label that a job chose', async () => {
  const { policyFile } = sharedHost();
  const as = (user) => ({ EXECFLEET_REDIS_URL: asUser(user, redis.url), EXECFLEET_POLICY: policyFile });
  const producer = commandLine(undefined, as('producer'));
  await producer.cli(['keys', 'create']);
  const token = (await producer.cli(['token', 'issue', '--sub', 'canary'])).stdout.trim();
  const gateway = await producer.gateway();
  const client = await connect({ url: gateway.url, token });
  onTestFinished(client.close);
  const jobs = [{ argv: ['true'] }, { argv: ['absent'] }, { argv: ['true'], limits: { timeoutMs: '5h' } }];
  const handles = await Promise.all(jobs.map((job) => client.submit(job)));
  await Promise.all(['/canary', '/v1/jobs/canary'].map((path) => fetch(gateway.url + path)));

  await expect.poll(async () => (await scrape(gateway.url)).execfleet_oldest_waiting_job_seconds).toBeGreaterThan(1);
  const before = await scrape(gateway.url);
  expect(before).toMatchObject({
    ...{
      execfleet_waiting_jobs: 3,
      execfleet_workers: 0,
      execfleet_audit_unsealed_events: 3,
      execfleet_notary_running: 0,
    },
    'execfleet_http_refusals_total{code="unauthenticated"}': 1,
    'execfleet_http_request_seconds_count{route="/v1/jobs",status="2xx"}': 3,
  });
  expect(before.execfleet_audit_lag_seconds).toBeGreaterThan(1);
  expect((await producer.cli(['status'])).stdout).toMatch(
    /^waiting +3 .*the oldest for \d+ s$.*^audit +3 events, 3 unsealed, the oldest for \d+ s/ms,
  );

  const [worker, notary] = await Promise.all([
    commandLine(producer.dir, as('worker')).worker('--health-port', '0'),
    commandLine(producer.dir, as('notary')).notary('--archive-store', temporaryDirectory()),
  ]);
  await Promise.all(handles.map((handle) => handle.result()));
  const settled = {
    ...{
      execfleet_redis_up: 1,
      execfleet_waiting_jobs: 0,
      execfleet_oldest_waiting_job_seconds: 0,
      execfleet_running_jobs: 0,
    },
    ...{
      execfleet_workers: 1,
      execfleet_audit_lag_seconds: 0,
      execfleet_notary_running: 1,
      'execfleet_jobs_total{outcome="denied"}': 1,
    },
  };
  const urls = [gateway.url, worker.health, notary.url];
  for (const url of urls) await expect.poll(() => scrape(url)).toMatchObject(settled);
  const own = await scrape(worker.health);
  expect(own).toMatchObject({
    'execfleet_worker_attempts_total{outcome="exited"}': 1,
    'execfleet_worker_denials_total{code="permission_denied"}': 1,
    'execfleet_worker_errors_total{code="start_failed"}': 1,
    ...{
      execfleet_job_wait_seconds_count: 2,
      'execfleet_job_wait_seconds_bucket{le="1"}': 0,
      execfleet_job_run_seconds_count: 2,
    },
  });
  expect(await redis.client.acl('LOG')).toEqual([]);

  const series = (await Promise.all(urls.map(scrape))).flatMap(Object.keys).join('\n');
  expect(series).not.toContain('canary');
  // Only a notary that has witnesses reports on them, which witnesses.slow.test.ts checks.
  const alertedOn = readFileSync('infra/prometheus/rules.yaml', 'utf8').match(/execfleet_(?!witness_)\w+/g);
  expect(alertedOn?.filter((name) => !new RegExp(`^${name}\\b`, 'm').test(series))).toEqual([]);
});

test('while Redis does not answer, a scrape says so and leaves out what it cannot know', async () => {
  const { fleet } = await fleetOnHost({ gateway: {}, concurrency: 0 });
  await fleet.redis.client('PAUSE', 3000);
  const figures = await scrape(fleet.url);
  expect(figures.execfleet_redis_up).toBe(0);
  expect(figures).not.toHaveProperty('execfleet_waiting_jobs');
});
