// Follows docs/operate/deployment.md and backups.md for Compose, under a real Docker engine.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import {
  CAPABILITIES,
  check,
  connectPatiently,
  eventually,
  expectConfined,
  expectJobsToRun,
  expectOk,
  sh,
  spreadWorkspaces,
  whenWorkersAre,
} from './guest-fleet.mjs';

// In place of a registry, workers get their image from a file.
const images = 'images: { small: { source: "docker-archive:/small.tar" } }';
writeFileSync('/tmp/policy.yaml', readFileSync('infra/policy.yaml', 'utf8').replace(/^images: {}/m, images));
writeFileSync(
  '/tmp/more.yml',
  `services: { worker: { volumes: ["${process.env.IMAGES}/busybox.tar:/small.tar:ro"] } }`,
);
Object.assign(process.env, { POLICY_FILE: '/tmp/policy.yaml', COMPOSE_FILE: 'docker-compose.yml:/tmp/more.yml' });

const up = (workers) => sh(`docker compose up --detach --scale worker=${workers}`);
let client;
let expectWorkspacesKept;

try {
  await check('Redis, the notary, the gateway and two workers come up', async () => {
    await up(2);
    const grants = CAPABILITIES.map((name) => `--cap ${name}`).join(' ');
    const token = await sh(`docker compose run --rm -T setup token issue --sub grader --ttl 8h ${grants}`);
    client = await connectPatiently({ url: 'http://127.0.0.1:8003', token });
    await whenWorkersAre(client, 2);
  });

  await check('a worker has no capability and our seccomp profile, and limits its jobs', async () => {
    await expectJobsToRun(client, 'first');
    const pid = await sh('docker inspect --format {{.State.Pid}} execfleet-worker-1');
    expectConfined(readFileSync(`/proc/${pid}/status`, 'utf8'));
    await sh('docker compose run --rm -T worker doctor');
  });

  await check('a job in an image reads a blob', async () => {
    const files = { input: await eventually('a blob', () => client.blobs.put(Buffer.from('from the store\n'))) };
    const result = await client.run({ shell: 'cat input; readlink /bin/cat', image: 'small', files });
    expectOk(result, 'from the store\n/bin/busybox\n');
    const steps = [{ shell: 'echo 1 > a' }, { shell: 'cat a', discard: true, expect: { stdout: '1\n' } }];
    expectOk(await client.run({ steps }));
  });

  await check('a session keeps a server running, and has a terminal', async () => {
    const session = await client.openSession({ idleMs: '10m' });
    await session.run({ shell: 'echo served > page; python3 -m http.server 8000 > /dev/null 2>&1 &' });
    await eventually('a page', async () => (await (await session.fetch(8000, '/page')).text()) === 'served\n');
    expectOk(await session.run({ shell: 'test -t 0', pty: { cols: 80, rows: 24 } }));
    await session.close();
  });

  await check('scaling down keeps every workspace', async () => {
    expectWorkspacesKept = await spreadWorkspaces(client);
    await up(1);
    await whenWorkersAre(client, 1);
    return expectWorkspacesKept();
  });

  await check('results and workspaces outlast a restart of everything, and its removal', async () => {
    const { id } = await client.run({ argv: ['echo', 'before'] });
    for (const stop of ['restart', 'down']) {
      await sh(`docker compose ${stop}`);
      await up(1);
      await whenWorkersAre(client, 1);
      expectOk(await client.result(id), 'before\n');
      await expectWorkspacesKept();
    }
  });

  await check('the fleet comes back from a backup', async () => {
    const page = readFileSync('docs/operate/backups.md', 'utf8').replaceAll(/\w+\.tar/g, '/var/tmp/$&');
    const [backUp, restore] = page.match(/(?<=```sh\n)docker compose.*?(?=```)/gs);
    await sh(backUp);
    await sh('docker compose down --volumes');
    await sh(restore);
    await whenWorkersAre(client, 1);
    return expectWorkspacesKept();
  });

  await check('the notary gets a new key', async () => {
    const page = readFileSync('docs/operate/backups.md', 'utf8');
    writeFileSync('/tmp/new-key.sh', /(?<=```sh\n)mkdir.*?(?=```)/s.exec(page)[0]);
    await sh(`${/`(docker compose run[^`]*sh setup)`/.exec(page)[1]} < /tmp/new-key.sh`);
    await sh('docker compose restart notary gateway');
    const changes = () => sh('docker compose run --rm -T setup audit export --kind audit');
    await eventually('its event', async () => (await changes()).includes('audit.key_changed'));
  });

  await check('the audit trail verifies', async () => {
    await eventually('a checkpoint', client.checkpoint);
    const verdict = await sh('docker compose run --rm -T setup audit verify');
    assert.doesNotMatch(verdict, /not checked|break/);
    return verdict.split('\n')[0];
  });
} catch (error) {
  console.log(error, await sh('docker compose ps --all; docker compose logs --tail 20'));
}
await client?.close();
