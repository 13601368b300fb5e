import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { connect, createKeys, issueToken } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine, sharedHost } from '../../support/fleet/cli.ts';
import { fleetOnHost, HOST_CAPABILITIES } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { bearer, call } from '../../support/servers/servers.ts';

const REVOKED = { code: 'unauthenticated', message: expect.stringContaining('revoked') };
const idOf = (token: string) => JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString()).jti;

test("token revoke stops the token's running jobs, denies its waiting ones and refuses more, and no other's", async () => {
  const { host, fleet, tokenFor, cli } = await fleetOnHost({ concurrency: 1 });
  const [token, sibling] = [await tokenFor('a'), await tokenFor('a')];
  const { wait, started, ended } = beacon(host.path);
  const handles = [
    await fleet.submit({ shell: `echo partial; ${wait}`, retries: 3 }, { token }),
    await fleet.submit({ argv: ['true'] }, { token }),
    await fleet.submit({ argv: ['true'] }, { token: sibling }),
  ];
  await started;

  const revoked = await cli(['token', 'revoke', '-'], { input: `${token}\r\n` });
  expect(revoked).toMatchObject({ exitCode: 0, stderr: expect.stringContaining('2 unfinished jobs') });
  await ended;
  expect(await Promise.all(handles.map(({ result }) => result()))).toMatchObject([
    { outcome: 'cancelled', stdout: 'partial\n', attempt: 1, error: REVOKED },
    { outcome: 'denied', attempt: 0, error: REVOKED },
    { ok: true },
  ]);
  await expect(fleet.submit({ argv: ['true'] }, { token })).rejects.toMatchObject(REVOKED);

  expect(await cli(['token', 'revoke', idOf(token)])).toMatchObject({ exitCode: 0 });
  expect(await cli(['token', 'revoke', token.slice(0, 50)])).toMatchObject({ exitCode: 1 });
  expect(await cli(['token', 'revoke', 'grader.token'])).toMatchObject({ exitCode: 2 });
  expect(await cli(['token', 'revoke', '--id', sibling])).toMatchObject({ exitCode: 2 });
  expect((await all(fleet.audit())).filter(({ kind }) => kind === 'token.revoked')).toMatchObject([
    { payload: { tokenId: idOf(token), by: 'dev' } },
  ]);
});

test('at the gateway a token may revoke itself and an operator any, and then it can read nothing', async () => {
  const { fleet } = await fleetOnHost({ concurrency: 0, gateway: {} });
  async function clientOf(roles: string[]) {
    const token = await fleet.issueToken({ subject: 'a', roles });
    const client = await connect({ url: fleet.url, token });
    onTestFinished(client.close);
    return { token, ...client };
  }
  const [plain, auditor, operator] = await Promise.all([[], ['auditor'], ['operator']].map(clientOf));
  await expect(auditor.revoke({ token: plain.token })).rejects.toMatchObject({ code: 'permission_denied' });
  expect(await plain.revoke({ token: plain.token })).toEqual({ tokenId: idOf(plain.token), jobs: 0 });

  const following = auditor.audit({ follow: true });
  await following.next();
  await operator.revoke({ tokenId: idOf(auditor.token) });
  await expect(all(following)).rejects.toMatchObject(REVOKED);
  await expect(plain.status()).rejects.toMatchObject(REVOKED);
  const request = { action_type: 'shell', command: 'true', capability_token: plain.token };
  expect((await call(`${fleet.url}/execute`, request)).status).toBe(401);
});

test('with no worker, a job expires whether or not anyone waits for it; a token that expires in the queue is denied', async () => {
  const { fleet, cli, worker } = await fleetOnHost({ concurrency: 0 });
  const token = await fleet.issueToken({ subject: 'brief', ttl: '3s' });
  const outlived = await fleet.submit({ argv: ['true'] }, { token });
  const unwatched = await fleet.submit({ argv: ['true'], expiresInMs: 50 });
  const results = fleet.results({ follow: true });
  expect((await results.next()).value).toMatchObject({ id: unwatched.id, outcome: 'expired', attempt: 0 });
  await results.return();
  expect(await cli(['run', '--expires-in', '100ms', '--', 'true'])).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('expired'),
  });

  await expect
    .poll(() => fleet.submit({ argv: ['true'], expiresInMs: 1 }, { token }).catch(({ code }) => code))
    .toBe('unauthenticated');
  await worker();
  expect(await outlived.result()).toMatchObject({
    outcome: 'denied',
    error: { message: expect.stringContaining('expired') },
  });
});

test('SIGHUP reloads the policy and the keys, each on its own; a bad file changes nothing, and running jobs go on', async () => {
  const [before, after] = [sharedHost(), sharedHost({ queue: { max_waiting: 77 } })];
  const { dir, dev, setting } = commandLine();
  const { subprocess, printed } = await dev('--policy', before.policyFile);
  const client = await connect({ dir });
  onTestFinished(client.close);
  let reloads = 0;
  function reload() {
    subprocess.kill('SIGHUP');
    return printed(new RegExp(`(reload(ed)? the policy[\\s\\S]*){${++reloads}}`));
  }
  const request = { subject: 'a', capabilities: HOST_CAPABILITIES, fs: after.grants };
  const [oldToken, newToken] = [
    await issueToken(`${dir}/keys/issuer.key`, request),
    await issueToken(createKeys(`${dir}/keys`, 'next').signingKey, request),
  ];
  const verdict = async (token: string) =>
    (await client.run({ shell: `touch ${after.path}/file` }, { token })).error?.code ?? 'started';
  const atGateway = async (token: string) =>
    (await call(`${setting('URL')}/v1/status`, undefined, bearer(token))).status;
  const canWrite = async () => (await client.run({ shell: `touch ${after.path}/file` }, { token: newToken })).ok;
  const { wait, started, release } = beacon(before.path);
  const running = client.run({ shell: wait });
  await started;
  expect([await verdict(newToken), await atGateway(newToken)]).toEqual(['unauthenticated', 401]);

  writeFileSync(before.policyFile, 'commands: [');
  await reload();
  await printed(/could not reload the policy/);
  expect([await verdict(newToken), await atGateway(newToken), await canWrite()]).toEqual(['started', 200, false]);

  writeFileSync(before.policyFile, JSON.stringify({ mounts: [{ path: '/no/such/place' }] }));
  renameSync(`${dir}/keys/issuer.pub`, `${dir}/keys/issuer.retired`);
  await reload();
  await printed(/no\/such\/place/);
  expect([await verdict(oldToken), await atGateway(oldToken), await verdict(newToken)]).toEqual([
    'unauthenticated',
    401,
    'started',
  ]);

  writeFileSync(before.policyFile, readFileSync(after.policyFile));
  writeFileSync(`${dir}/keys/broken.pub`, 'not a key');
  await reload();
  await printed(/broken.pub.*could not reload the keys/);
  expect([await canWrite(), (await client.status()).bounds.perNamespace]).toEqual([true, 77]);

  release();
  expect(await running).toMatchObject({ ok: true });
  const kinds = (await all(client.audit())).map(({ kind }) => kind).filter((kind) => kind.endsWith('reloaded'));
  expect(kinds).toEqual(['keys.reloaded', 'keys.reloaded', 'policy.reloaded']);
});
