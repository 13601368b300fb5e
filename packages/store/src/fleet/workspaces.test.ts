import { randomUUID } from 'node:crypto';
import { emptyResult } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, isolation, start, submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();

async function fleet() {
  const space = await freshNamespace(redis);
  const { store } = space;
  const join = (node: string, slots = 1, presentMs = 60_000) =>
    store.heartbeat({ id: node, node, slots, running: 0, isolation }, presentMs);
  const add = (id: string, workspace?: string, more = {}, subject = 'a') =>
    store.admit(submission(subject, id, { workspace, ...more }));
  const startOn = async (node: string, id: string) =>
    start(store, id, { worker: node, node, attemptId: id, generation: (await store.load(id))?.workspace?.generation });
  const end = (id: string) => finish(store, id, { attemptId: id });
  async function runOn(node: string, id: string) {
    expect(await startOn(node, id)).toBeTypeOf('number');
    await end(id);
  }
  async function make(node: string, workspace: string) {
    await runOn(node, await add(`make-${workspace}`, workspace));
  }
  /** Makes the workspace w on n1, which then stays away while the job `failed` needs it. */
  async function lose() {
    await join('n1');
    await make('n1', 'w');
    await join('n1', 1, 0);
    await store.setBounds({ nodeAwayMs: 0 });
    await add('failed', 'w');
    await store.sweep();
  }
  return { ...space, lose, join, add, startOn, end, runOn, make };
}

const DELETE = { argv: undefined, operation: { kind: 'delete' } };

test("a workspace's jobs go one at a time, in order whatever their priority, and only to its node", async () => {
  const { store, join, add, startOn, end, runOn, released } = await fleet();
  await Promise.all([join('n1', 4), join('n2', 4)]);
  for (const [id, priority] of Object.entries({ one: 'low', two: 'normal', three: 'normal', four: 'high' }))
    await add(id, 'w', { priority });
  await add('theirs', 'w', {}, 'b');
  expect(await released()).toEqual(['one', 'theirs']);

  await startOn('n2', 'one');
  await store.cancel('three', 'a');
  expect(await released()).toEqual(['theirs']);
  await end('one');
  expect([await join('n1', 4), (await join('n2', 4)).sort()]).toEqual([['any'], ['any', 'node n2']]);
  expect(await startOn('n1', 'two')).toBeUndefined();
  await runOn('n2', 'two');
  await runOn('n2', 'four');
  expect((await store.status()).waiting).toBe(1);
});

test('jobs that wait for a busy node hold up nobody else, and get their turn', async () => {
  const { join, add, make, startOn, end, released } = await fleet();
  await Promise.all([join('n1'), join('n2')]);
  for (const name of ['x', 'y', 'z']) await make('n1', name);
  await startOn('n1', await add('long'));
  for (const name of ['x', 'y', 'z']) await add(name, name);
  await add('free');
  expect(await released()).toEqual(['free']);

  await startOn('n2', 'free');
  for (const [done, next] of [
    ['long', 'x'],
    ['x', 'y'],
    ['y', 'z'],
  ]) {
    await end(done);
    expect(await startOn('n1', next), next).toBeTypeOf('number');
  }
});

test('the caps on running jobs hold for workspaces too', async () => {
  const { store, join, add, make, released } = await fleet();
  await join('n1', 8);
  for (const name of ['x', 'y', 'z']) await make('n1', name);
  for (const cap of ['runningPerSubject', 'runningPerNamespace']) {
    await store.setBounds({ [cap]: 2 });
    for (const name of ['x', 'y', 'z']) await add(cap + name, name);
    expect(await released()).toHaveLength(2);
    for (const name of ['x', 'y', 'z']) await store.cancel(cap + name, 'a');
  }
});

test('a workspace whose node stays away is lost if a job needs it, with no worker at all, and can be deleted', async () => {
  const { store, join, add, make, runOn, kinds } = await fleet();
  await join('n1');
  await make('n1', 'needed');
  await make('n1', 'resting');
  await join('n1', 1, 0);
  await Promise.all([add('one', 'needed'), add('two', 'needed')]);
  await store.sweep();
  expect((await store.inspect('one')).state).toBe('waiting');

  await store.setBounds({ nodeAwayMs: 0 });
  await store.sweep();
  await add('three', 'needed');
  for (const id of ['one', 'two', 'three']) {
    expect(await store.awaitResult(id)).toMatchObject({
      outcome: 'failed',
      attempt: 0,
      error: { code: 'workspace_lost' },
    });
  }
  expect(await store.workspaces('a')).toMatchObject([
    { name: 'needed', lost: 'node_away' },
    { name: 'resting', lost: null },
  ]);
  expect(await kinds()).toContain('workspace.lost');

  await join('n2');
  await runOn('n2', await add('delete', 'needed', DELETE));
  await runOn('n2', await add('anew', 'needed'));
  const held = ['needed', 'resting'].map((name) => ({ subject: 'a', name, generation: `make-${name}` }));
  expect(await store.reconcileWorkspaces('n1', held)).toEqual(['drop', 'keep']);
});

test.each(['reports its disk', 'only joins'])(
  'a lost workspace is recovered when its node returns and %s',
  async (how) => {
    const { store, join, add, lose, runOn, kinds } = await fleet();
    const held = [{ subject: 'a', name: 'w', generation: 'make-w' }];
    await lose();
    expect((await store.awaitResult('failed')).error?.message).toContain('wait for the node to return');

    await store.setBounds({ nodeAwayMs: 60_000 });
    await store.reconcileWorkspaces('n1', [{ ...held[0], isMissing: true }]);
    expect(await store.workspaces('a')).toMatchObject([{ lost: 'node_away' }]);
    await (how === 'only joins' ? join('n1') : store.reconcileWorkspaces('n1', held));
    await add('next', 'w');
    await store.sweep();
    await join('n1');
    await runOn('n1', 'next');
    expect([await store.workspaces('a'), await kinds()]).toMatchObject([
      [{ lost: null }],
      expect.arrayContaining(['workspace.recovered']),
    ]);
  },
);

test('a lost workspace whose node returns after the idle expiry has expired', async () => {
  const { store, lose } = await fleet();
  await lose();
  await store.setBounds({ workspaceIdleMs: -1 });
  expect(await store.reconcileWorkspaces('n1', [{ subject: 'a', name: 'w', generation: 'make-w' }])).toEqual(['drop']);
  expect(await store.workspaces('a')).toMatchObject([{ lost: 'expired' }]);
});

test('a workspace is new until a job has ended in it or its node has reported it', async () => {
  const { store, join, add, startOn } = await fleet();
  await join('n1', 4);
  const isNew = async (name: string) => (await store.load(await add(randomUUID(), name)))?.workspace?.isNew;
  for (const name of ['x', 'y']) await startOn('n1', await add(name, name));
  expect([await isNew('x'), await isNew('y')]).toEqual([true, true]);
  await store.reconcileWorkspaces('n1', [{ subject: 'a', name: 'x', generation: 'x' }]);
  const result = emptyResult('y', 'exited', null, {});
  await store.finish({ subject: 'a', retries: 0 }, result, { how: 'ran', attemptId: 'y', hasWorkspace: true });
  expect([await isNew('x'), await isNew('y')]).toEqual([false, false]);
});

test('reading or deleting a workspace that is not there needs no room under the cap, and opens no way round it', async () => {
  const { store, join, add, make } = await fleet();
  await join('n1');
  await store.setBounds({ workspacesPerSubject: 1 });
  await make('n1', 'only');
  await add('delete', 'typo', DELETE);
  await add('read', 'typo', { argv: undefined, operation: { kind: 'read', path: 'a' } });
  await expect(add('write', 'typo')).rejects.toThrow('may keep 1 workspaces');
  await start(store, 'delete', { worker: 'n1', makesWorkspace: false });
  await finish(store, 'delete');
  await expect(add('write', 'typo')).rejects.toThrow('may keep 1 workspaces');
  expect(await store.workspaces('a')).toMatchObject([{ name: 'only' }]);
});

test('an idle workspace expires, stops counting against the cap, and is dropped by its node', async () => {
  const { store, join, add, make } = await fleet();
  await join('n1');
  await store.setBounds({ workspacesPerSubject: 1 });
  await make('n1', 'old');
  await expect(add('j', 'new')).rejects.toMatchObject({
    code: 'queue_full',
    message: expect.stringContaining('may keep 1 workspaces'),
  });

  await store.setBounds({ workspacesPerSubject: 1, workspaceIdleMs: 0 });
  await store.sweep();
  expect((await store.awaitResult(await add('late', 'old'))).error?.message).toMatch(/"old" has expired/);
  expect(await store.reconcileWorkspaces('n1', [{ subject: 'a', name: 'old', generation: 'make-old' }])).toEqual([
    'drop',
  ]);
  await make('n1', 'new');
});

test('a workspace that never had a job start leaves nothing, and one that Redis has lost is noted again', async () => {
  const { store, add } = await fleet();
  await store.cancel(await add('j', 'w'), 'a');
  expect([await store.workspaces('a'), (await store.status()).storedBytes.records]).toEqual([[], 800 + 500]);

  const held = [{ subject: 'a', name: 'w', generation: 'g' }];
  expect(await store.reconcileWorkspaces('n1', held)).toEqual(['keep']);
  expect((await store.load(await add('next', 'w')))?.workspace).toEqual({
    name: 'w',
    generation: 'g',
    isNew: false,
  });
  expect(await store.workspaces('a')).toMatchObject([{ node: 'n1' }]);
  expect(await store.reconcileWorkspaces('n2', [{ ...held[0], generation: 'other' }])).toEqual(['superseded']);
});

test('a draining node gives up the workspaces that it never made, and keeps one that a job is making', async () => {
  const { store, join, add, make, startOn, end, runOn, key } = await fleet();
  await Promise.all([join('n1', 4), join('n2', 4)]);
  for (const name of ['made', 'idle', 'wanted']) await make('n1', name);
  await add('next', 'wanted');
  await startOn('n1', await add('making', 'busy'));
  await store.reconcileWorkspaces('n1', [{ subject: 'a', name: 'made', generation: 'make-made' }]);

  await store.forgetUnmadeWorkspaces('n1');
  await runOn('n2', 'next');
  await end('making');
  expect((await store.workspaces('a')).map(({ name, node }) => `${name} ${node}`)).toEqual([
    'busy n1',
    'made n1',
    'wanted n2',
  ]);
  expect(await redis.client.smembers(key('node:new:n1'))).toEqual(['busy:a']);
});

test('a job does not start from a snapshot that its workspace has no need of', async () => {
  const { store, join, add, make } = await fleet();
  await join('n1');
  await make('n1', 'w');
  const place = { worker: 'n1', node: 'n1', generation: 'make-w' };
  await add('next', 'w');
  expect(await start(store, 'next', { ...place, restoreFrom: `sha256:${'0'.repeat(64)}` })).toBeUndefined();
  expect(await start(store, 'next', place)).toBeTypeOf('number');
});
