import { describe, expect, test } from 'vitest';
import { e2bFleet, keyOf, listAll, SDKS } from '../../support/fleet/e2b.ts';
import { HOST_CAPABILITIES } from '../../support/fleet/fleet.ts';

describe.each(SDKS)('e2b %s', (_, sdk) => {
  const { Sandbox, SandboxNotFoundError, AuthenticationError, TimeoutError } = sdk;
  const idsOf = async (options?: object) => (await listAll(Sandbox.list(options))).map(({ sandboxId }) => sandboxId);
  const secondsLeft = async (id: string) => (Number((await Sandbox.getInfo(id)).endAt) - Date.now()) / 1000;

  test('a sandbox is made, described, given more time and killed, which leaves nothing', async () => {
    const fleet = await e2bFleet();
    const sandbox = await Sandbox.create({ metadata: { job: 'a' }, timeoutMs: 1_000_000 });
    const { sandboxId } = sandbox;
    expect(await sandbox.getInfo()).toMatchObject({
      ...{ sandboxId, templateId: 'base', state: 'running', metadata: { job: 'a' }, cpuCount: 2 },
      lifecycle: { onTimeout: 'kill', autoResume: false },
    });
    expect(await secondsLeft(sandboxId)).toBeCloseTo(1000, -2);
    await sandbox.setTimeout(500_000);
    await Sandbox.connect(sandboxId, { timeoutMs: 60_000 });
    expect(await secondsLeft(sandboxId)).toBeCloseTo(500, -2);
    await Sandbox.connect(sandboxId, { timeoutMs: 2_000_000 });
    expect(await secondsLeft(sandboxId)).toBeCloseTo(2000, -2);
    await expect(sandbox.setTimeout(100 * 3_600_000)).rejects.toThrow(/max_lifetime/);

    const running = await sandbox.commands.run('sleep 600', { background: true });
    expect([await sandbox.isRunning(), await sandbox.kill(), await sandbox.isRunning()]).toEqual([true, true, false]);
    await expect(running.wait()).rejects.toThrow(TimeoutError);
    expect(await Sandbox.kill(sandboxId)).toBe(false);
    for (const call of [
      sandbox.getInfo(),
      sandbox.connect(),
      sandbox.setTimeout(1000),
      sandbox.commands.run('true'),
    ].map((each) => each.catch((error) => error)))
      expect(await call).toBeInstanceOf(SandboxNotFoundError);
    await expect(sandbox.files.read('a')).rejects.toThrow(TimeoutError);
    expect([await fleet.workspaces(), await fleet.redis.keys('*session:notes:*')]).toEqual([[], []]);
  });

  test('the list has filters and pages', async () => {
    await e2bFleet();
    const ids: string[] = [];
    for (const team of ['a&b=c %', 'other', 'a&b=c %'])
      ids.push((await Sandbox.create({ metadata: { 'the team': team, all: 'yes' } })).sandboxId);
    await Sandbox.pause(ids[0] ?? '');
    expect(await idsOf()).toEqual(ids.toReversed());
    expect(await idsOf({ query: { metadata: { 'the team': 'a&b=c %', all: 'yes' } } })).toEqual([ids[2], ids[0]]);
    expect(await idsOf({ query: { state: ['paused'] } })).toEqual([ids[0]]);
    expect(await idsOf({ query: { state: ['running', 'paused'] }, limit: 1 })).toEqual(ids.toReversed());
    const pages = Sandbox.list({ limit: 2 });
    expect([(await pages.nextItems()).length, pages.hasNext]).toEqual([2, true]);
  });

  test('a pause keeps the files and not the processes, and one connect or many resume it', async () => {
    const fleet = await e2bFleet();
    const sandbox = await Sandbox.create({ envs: { A: 'kept' } });
    await sandbox.commands.run('echo home > a; echo tmp > /tmp/b');
    await sandbox.commands.run('sleep 600', { background: true });
    expect([await sandbox.pause(), await sandbox.betaPause(), await sandbox.isRunning()]).toEqual([true, false, false]);
    expect((await sandbox.getInfo()).state).toBe('paused');
    await expect(sandbox.commands.run('true')).rejects.toThrow(SandboxNotFoundError);
    await expect(sandbox.createSnapshot()).rejects.toThrow(/is paused/);

    await Promise.all([60, 70, 80].map((seconds) => sandbox.connect({ timeoutMs: seconds * 1000 })));
    expect(await fleet.sessions()).toHaveLength(1);
    expect((await sandbox.commands.run('cat a /tmp/b; echo $A')).stdout).toBe('home\ntmp\nkept\n');
    expect(await sandbox.commands.list()).toEqual([]);
    await sandbox.pause();
    await sandbox.connect({ timeoutMs: 24 * 3_600_000 });
    await sandbox.pause();
    expect([await sandbox.kill(), await fleet.workspaces()]).toEqual([true, []]);
  });

  test('at its timeout a sandbox goes, or pauses, and may then resume by itself', async () => {
    const fleet = await e2bFleet();
    const [doomed, pausing] = await Promise.all([
      Sandbox.create(),
      Sandbox.create({ lifecycle: { onTimeout: 'pause', autoResume: true } }),
    ]);
    await pausing.files.write('a', 'kept');
    await Promise.all([doomed.setTimeout(0), pausing.setTimeout(0)]);
    await expect.poll(() => fleet.sessions()).toEqual([]);
    expect(await listAll(Sandbox.list())).toMatchObject([{ sandboxId: pausing.sandboxId, state: 'paused' }]);
    expect(await pausing.files.read('a')).toBe('kept');
    expect([await pausing.isRunning(), await pausing.kill(), await fleet.workspaces()]).toEqual([true, true, []]);
  });

  test('a snapshot is a template until it is deleted, and forks are copies of their own', async () => {
    const fleet = await e2bFleet();
    const [sandbox, twin] = [await Sandbox.create({ envs: { A: 'b' } }), await Sandbox.create()];
    const ofEmpty = [await twin.createSnapshot(), await sandbox.createSnapshot()];
    await sandbox.commands.run('echo one > a; echo tmp > /tmp/b');
    const sleeping = await sandbox.commands.run('sleep 600', { background: true });
    const named = await sandbox.createSnapshot({ name: 'ready' });
    await sandbox.files.write('a', 'two\n');
    expect(await sandbox.commands.list()).toMatchObject([{ pid: sleeping.pid }]);
    expect(await listAll(sandbox.listSnapshots({ limit: 1 }))).toEqual([named, ofEmpty[1]]);
    expect(await listAll(Sandbox.listSnapshots())).toHaveLength(3);
    for (const template of [named.snapshotId, 'ready'])
      expect((await (await Sandbox.create(template)).commands.run('cat a /tmp/b')).stdout).toBe('one\ntmp\n');

    const [forked, ...beside] = await Promise.all([
      sandbox.fork({ count: 2 }),
      ...['one', 'other'].map((name) => sandbox.createSnapshot({ name })),
    ]);
    expect(await listAll(sandbox.listSnapshots())).toEqual(expect.arrayContaining(beside));
    await expect(sandbox.createSnapshot({ name: 'base' })).rejects.toThrow(/another name/);
    const forks = forked as (typeof sandbox)[];
    await forks[0]?.files.write('a', 'three\n');
    const read = [...forks, sandbox].map(async ({ commands }) => (await commands.run('echo $A $(cat a)')).stdout);
    expect(await Promise.all(read)).toEqual(['b three\n', 'b two\n', 'b two\n']);
    expect(await fleet.snapshots()).toHaveLength(5);

    const deleteIt = () => Sandbox.deleteSnapshot(named.snapshotId);
    expect([await deleteIt(), await deleteIt()]).toEqual([true, false]);
    await expect(Sandbox.create('ready')).rejects.toThrow(/404.*none of the policy's images/);
  });

  test("a key reaches only its subject's sandboxes, with only its own rights", async () => {
    const fleet = await e2bFleet();
    const { sandboxId } = await Sandbox.create();
    const as = async (subject: string, capabilities: readonly string[] = HOST_CAPABILITIES, more = {}) => ({
      apiKey: keyOf(await fleet.issueToken({ subject, capabilities, ...more })),
    });
    const stranger = await as('stranger', HOST_CAPABILITIES, { roles: ['operator'] });
    expect([await idsOf(stranger), await Sandbox.kill(sandboxId, stranger)]).toEqual([[], false]);
    await expect(Sandbox.connect(sandboxId, stranger)).rejects.toThrow(SandboxNotFoundError);
    await expect(Sandbox.connect(sandboxId, await as('dev', ['FilesystemRead']))).rejects.toThrow(/403/);
    const reader = await as('dev', HOST_CAPABILITIES, { fs: [{ prefix: '/workspace', mode: 'r' }] });
    await expect(Sandbox.kill(sandboxId, reader)).rejects.toThrow(/rw grant/);
    expect(await idsOf()).toEqual([sandboxId]);
    await expect(Sandbox.create({ apiKey: 'e2b_00' })).rejects.toThrow(AuthenticationError);
    await expect(Sandbox.create(await as('weak', ['ShellExecute']))).rejects.toThrow(/FilesystemRead/);

    const token = await fleet.issueToken({ subject: 'leaver', capabilities: HOST_CAPABILITIES });
    const { commands } = await Sandbox.create({ apiKey: keyOf(token), lifecycle: { onTimeout: 'pause' } });
    await fleet.revoke({ token });
    await expect(commands.run('true')).rejects.toThrow(AuthenticationError);
  });

  test('what is not supported says what to do instead, and a refused sandbox leaves nothing', async () => {
    const fleet = await e2bFleet();
    const { Template, Volume } = sdk;
    const sandbox = await Sandbox.create();
    const rules = { 'example.com': [{ transform: { headers: { a: 'b' } } }] };
    const refusals: [() => Promise<unknown>, RegExp][] = [
      [() => Template.build(Template().fromBaseImage(), 'mine'), /501.*policy's images/],
      [() => Volume.create('data'), /501.*policy's mounts/],
      [() => sandbox.getMetrics(), /501.*metrics/],
      [() => Sandbox.create({ volumeMounts: { '/data': 'data' } }), /501.*volumes/],
      [() => Sandbox.create({ mcp: {} }), /501.*MCP/],
      [() => Sandbox.create({ network: { allowOut: ['example.com'], rules } }), /501.*secrets/],
      [() => Sandbox.create({ timeoutMs: 100 * 3_600_000 }), /403.*max_lifetime/],
    ];
    for (const [call, message] of refusals) await expect(call()).rejects.toThrow(message);
    const signed = await fetch(await sandbox.downloadUrl('a'));
    expect([signed.status, await signed.text()]).toEqual([501, expect.stringContaining('files.read')]);
    expect(sandbox.getHost(80)).toMatch(/\.invalid$/);
    expect(await fleet.workspaces()).toHaveLength(1);
  });
});
