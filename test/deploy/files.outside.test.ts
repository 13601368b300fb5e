// Needs the tools that `npm run test:deploy` fetches.
import { appendFileSync, cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { byteSize, DEFAULTS, MIB } from '@execfleet/protocol';
import { loadSettings } from '@execfleet/sdk/settings';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { loadPolicy } from '../../packages/policy/src/index.ts';
import { SETTINGS } from '../../packages/sdk/src/settings/setting-table.ts';
import { variableFor } from '../../packages/sdk/src/settings/settings.ts';
import { commandLine } from '../support/fleet/cli.ts';
import { fleetOnHost } from '../support/fleet/fleet.ts';
import { temporaryDirectory } from '../support/host/temporary.ts';

const VARIABLES = ['dir', ...Object.keys(SETTINGS)].map(variableFor);

/** Compose writes 105s as 1m45s. */
function secondsIn(time = '') {
  const [, minutes = 0, seconds = 0] = /^(?:(\d+)m)?(?:(\d+)s)?$/.exec(time);
  return 60 * Number(minutes) + Number(seconds);
}

/** A process's variables are real ones, and it is given the time and the memory that they call for. */
function expectToFit(env: Record<string, string>, graceS: number, memoryBytes: number) {
  expect(VARIABLES).toEqual(expect.arrayContaining(Object.keys(env)));
  const settings = loadSettings({}, { env, useFile: false });
  const { drain = DEFAULTS.drainMs, drainWorkspaces = 0, concurrency, memoryBudget } = settings;
  if (!concurrency) return;
  expect(graceS * 1000).toBeGreaterThanOrEqual(drain + drainWorkspaces + 10_000);
  expect(memoryBudget).toBeGreaterThanOrEqual(concurrency * loadPolicy('infra/policy.yaml').defaults.memoryBytes);
  expect(memoryBytes).toBeGreaterThanOrEqual(memoryBudget + 256 * MIB);
}

test('docker-compose.yml is valid, lets workers scale, and gives only the set-up the key that issues tokens', async () => {
  const { stdout, stderr } = await execa`docker-compose config --format json`;
  const { services } = JSON.parse(stdout);
  expect(stderr).toBe('');
  for (const { environment = {}, stop_grace_period: grace, mem_limit: memory } of Object.values(services))
    expectToFit(environment, secondsIn(grace), Number(memory));
  expect([services.worker.ports, services.worker.container_name, services.redis.ports]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
  expect(services.redis.command.join(' ')).toContain('--appendfsync always');
  expect(
    Object.keys(services).filter((name) => services[name].volumes.some(({ source }) => source === 'issuer')),
  ).toEqual(['setup']);
});

const CHOICES_OF_STORE = [[[]], [['blob-volume']], [['blob-s3']]];

test.each(CHOICES_OF_STORE)('the manifests build once init has made their secrets, with %j', async (components) => {
  const copy = temporaryDirectory();
  cpSync('infra/kubernetes', copy, { recursive: true, filter: (path) => !path.endsWith('/fleet') });
  appendFileSync(`${copy}/kustomization.yaml`, `components: [${components}]\n`);
  await expect(execa`kustomize build ${copy}`).rejects.toThrow('users.acl');
  await commandLine(join(copy, 'fleet')).cli(['init', '--redis-url', 'redis://redis']);
  const { stdout, stderr } = await execa`kustomize build ${copy}`;
  expect(stderr).toBe('');
  const resources = parseAllDocuments(stdout).map((document) => document.toJS());
  const secrets = resources.filter(({ kind }) => kind === 'Secret');
  expect(secrets.flatMap(({ data }) => Object.keys(data))).not.toContain('issuer.key');

  const pods = resources.flatMap(({ spec }) => spec?.template?.spec ?? []);
  expect(pods).toHaveLength(4);
  const withStore = pods.filter(({ containers }) =>
    /"secretRef"|EXECFLEET_BLOB_STORE/.test(JSON.stringify(containers)),
  );
  expect(withStore).toHaveLength(3 * components.length);
  for (const { containers, volumes, terminationGracePeriodSeconds: grace } of pods) {
    const [{ env = [], resources: given, readinessProbe }] = containers;
    const memory = byteSize({ min: 0, max: 2 ** 40 }).parse(`${given.limits.memory}B`);
    expectToFit(Object.fromEntries(env.map(({ name, value }) => [name, value])), grace, memory);
    expect(readinessProbe).toBeDefined();
    expect(secrets.map(({ metadata }) => metadata.name)).toContain(volumes[0].secret.secretName);
  }
});

test("of the calls that no job may make, a worker's container allows only those that build sandboxes", () => {
  const source = readFileSync('packages/sandbox/launcher/isolation/seccomp.c', 'utf8');
  const refused = [...source.matchAll(/\{(?:SYS|NR)_(\w+), &(?:DENIED|ABSENT)\}/g)].map(([, name]) => name);
  const { defaultAction, syscalls } = JSON.parse(readFileSync('infra/docker/worker-seccomp.json', 'utf8'));
  const [forLauncher, ...others] = syscalls.map(({ names }) => names);
  expect([defaultAction, refused.length > 30]).toEqual(['SCMP_ACT_ERRNO', true]);
  expect(others.flat().filter((name) => refused.includes(name))).toEqual([]);
  expect(forLauncher.filter((name) => !/mount|root|^fs|tree|clone|share|setns|hostname/.test(name))).toEqual([]);
});

test('systemd finds nothing wrong with the units', async () => {
  const units = readdirSync('infra/systemd').flatMap((name) =>
    name.endsWith('.service') ? [`infra/systemd/${name}`] : [],
  );
  expect(units).toHaveLength(3);
  expect((await execa({ all: true })`systemd-analyze verify --recursive-errors=no ${units}`).all).not.toContain(
    'execfleet',
  );
});

test('promtool accepts the rules, sees each alert fire when it should, and finds the metrics well formed', async () => {
  await execa`promtool check rules infra/prometheus/rules.yaml`;
  await execa`promtool test rules infra/prometheus/rules.test.yaml`;
  const { fleet, worker } = await fleetOnHost({ gateway: {}, concurrency: 0 });
  const { health } = await worker('--health-port', '0');
  await fleet.run({ argv: ['true'] });
  for (const url of [fleet.url, health]) {
    const input = await (await fetch(`${url}/metrics`)).text();
    expect(input).toContain('execfleet_jobs_total');
    await execa({ input })`promtool check metrics`;
  }
});
