import { randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { BlobWriter, openDirectory, putDirectory, readWhole } from '@execfleet/blobs';
import { DEFAULT_QUEUE_BOUNDS, KIB, refOf, sha256 } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { writeTree } from '../../../../test/support/fixtures/trees.ts';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { useRedis } from '../../../../test/support/redis/redis.ts';
import { finish, freshNamespace, offerSlots, start, submission } from '../../../../test/support/redis/store.ts';

const redis = useRedis();
const owner = { sub: 'a', jti: 'token-of-a' };

/** A blob expires as soon as nothing holds it, unless `bounds` say otherwise. */
async function storeWith(bounds: object = {}) {
  const namespace = await freshNamespace(redis);
  const backend = openDirectory(temporaryDirectory(), { creates: true });
  const store = await namespace.open({ backend });
  await store.setBounds({ ...DEFAULT_QUEUE_BOUNDS, blobExpiryMs: 0, ...bounds });
  await offerSlots(store, 1, 'w', 60_000, {}, { mounts: [], secrets: [], blobStore: backend.id });
  const blobs = store.blobs('a');
  async function put(data = randomBytes(100)) {
    await blobs.write(refOf(sha256(data)), data.length, [data], 'own');
    return refOf(sha256(data));
  }
  /** As if each check of a holder, each claim and each reservation had run out. */
  async function cleanLater() {
    for (const name of ['blob:hold-checks', 'blob:trash'])
      for (const member of await redis.client.zrange(namespace.key(name), 0, -1))
        await redis.client.zadd(namespace.key(name), 0, member);
    await store.cleanBlobs();
  }
  const objects = () => readdirSync(backend.directory ?? '').filter((name) => name !== 'store-id');
  return { ...namespace, store, backend, blobs, put, cleanLater, objects };
}

test('a blob that nothing needs expires, with its bytes, its share of the quota and its keys', async () => {
  const { store, put, objects, key, events } = await storeWith();
  const ref = await put();
  await store.cleanBlobs();
  expect([objects(), (await store.blobUsage('a')).bytes, await redis.client.keys(key('blob:*'))]).toEqual([[], 0, []]);
  expect(await events()).toMatchObject([{ kind: 'blobs.removed', payload: { subject: 'a', blobs: [ref] } }]);
});

test('a job keeps its blobs while it waits and runs, even deleted ones, and its result keeps its outputs', async () => {
  const { store, blobs, put, cleanLater } = await storeWith();
  const input = await put();
  await store.admit(submission('a', 'j', { references: { stdin: { blob: input } } }));
  expect(await store.deleteBlob(owner, input)).toEqual({ inUse: true });
  await cleanLater();
  await start(store, 'j');
  const output = await put();
  await store.holdOutputs({ jobId: 'j', attemptId: 'one' }, [output]);
  await cleanLater();
  expect([(await readWhole(blobs, input)).length, (await readWhole(blobs, output)).length]).toEqual([100, 100]);

  await finish(store, 'j');
  await cleanLater();
  await expect(readWhole(blobs, input)).rejects.toMatchObject({ code: 'not_found' });
  expect(await readWhole(blobs, output)).toHaveLength(100);
});

test('a tree keeps the parts that it shares with a deleted one, from the moment that its upload asks for them', async () => {
  const { store, blobs, objects, key } = await storeWith({ blobExpiryMs: 60_000 });
  const shared = randomBytes(2000 * KIB);
  async function treeWith(own: string, meanwhile = async () => {}) {
    const writer = new BlobWriter(
      { ...blobs, commitTree: (ref) => meanwhile().then(() => blobs.commitTree(ref)) },
      'part',
    );
    const { tree } = await putDirectory(writer, writeTree(temporaryDirectory(), { shared, own }));
    await blobs.missing([tree], 'own');
    await writer.release();
    return tree;
  }
  const remove = (tree: string) => store.deleteBlob(owner, tree).then(async () => void (await store.cleanBlobs()));
  const first = await treeWith('one');
  const second = await treeWith('two', () => remove(first));
  expect([objects().length, (await readWhole(blobs, refOf(sha256(shared)))).equals(shared)]).toEqual([4, true]);
  await remove(second);
  expect([objects(), await redis.client.keys(key('blob:*'))]).toEqual([[], []]);
});

test('the parts of an upload that was cut off are let go once it has been idle', async () => {
  const { store, blobs, cleanLater, objects, key } = await storeWith();
  const writer = new BlobWriter(blobs, 'part');
  await writer.add(randomBytes(100));
  await writer.flush();
  await store.cleanBlobs();
  expect(objects()).toHaveLength(1);
  await cleanLater();
  expect([objects(), await redis.client.keys(key('blob:*'))]).toEqual([[], []]);
});

test('a cleaner that deletes late, or is killed, never takes the bytes of a newer upload', async () => {
  const { open, backend, blobs, put, cleanLater, objects, store } = await storeWith();
  const data = randomBytes(100);
  const ref = await put(data);
  async function uploadAgainAndDie() {
    await store.setBounds({ ...DEFAULT_QUEUE_BOUNDS });
    await put(data);
    throw new Error('killed');
  }
  const dying = await open({ backend: { ...backend, delete: uploadAgainAndDie } });
  await expect(dying.cleanBlobs()).rejects.toThrow('killed');
  expect(objects()).toHaveLength(2);
  await cleanLater();
  expect([objects().length, await readWhole(blobs, ref)]).toEqual([1, data]);
});

test('bytes that cannot be deleted hold up no others', async () => {
  const { store, backend, open, put, objects, key } = await storeWith();
  for (let count = 0; count < 30; count++) await put();
  let stuck: string;
  const remove = (name: string) => {
    stuck ??= name;
    return name === stuck ? Promise.reject(new Error('not permitted')) : backend.delete(name);
  };
  await expect((await open({ backend: { ...backend, delete: remove } })).cleanBlobs()).rejects.toThrow('not permitted');
  expect([objects().length, await redis.client.zrange(key('blob:trash'), 0, -1)]).toEqual([1, [stuck]]);
  expect((await store.blobUsage('a')).bytes).toBe(0);
});

test('an upload that the cleaner has given up on is refused, and leaves nothing', async () => {
  const { store, blobs, cleanLater, objects } = await storeWith({ blobExpiryMs: 60_000 });
  const data = randomBytes(100);
  async function* slowly() {
    yield data.subarray(0, 50);
    await cleanLater();
    yield data.subarray(50);
  }
  await expect(blobs.write(refOf(sha256(data)), 100, slowly(), 'own')).rejects.toMatchObject({ code: 'unavailable' });
  await cleanLater();
  expect([objects(), (await store.blobUsage('a')).bytes]).toEqual([[], 0]);
});

test.for([false, true])(
  'bytes that come just after their key was deleted are deleted too (a second cleaner dies: %s)',
  async (hasSecond) => {
    const { open, backend, key, objects, cleanLater } = await storeWith({ blobExpiryMs: 60_000 });
    const dying = await open({ backend: { ...backend, delete: () => Promise.reject(new Error('killed')) } });
    const data = randomBytes(100);
    let [resume, cleaning] = [() => {}, undefined];
    const racing = await open({
      backend: {
        ...backend,
        async put(...args) {
          await redis.client.zadd(key('blob:trash'), 0, args[0]);
          await new Promise<void>((resolve) => {
            [resume, cleaning] = [resolve, racing.cleanBlobs()];
          });
          await backend.put(...args);
        },
        async delete(object) {
          await backend.delete(object);
          resume();
          await writing.catch(() => {});
          if (hasSecond) await expect(dying.cleanBlobs()).rejects.toThrow('killed');
        },
      },
    });
    const writing = racing.blobs('a').write(refOf(sha256(data)), 100, [data], 'own');
    await expect(writing).rejects.toMatchObject({ code: 'unavailable' });
    await cleaning;
    await cleanLater();
    expect([objects(), await redis.client.keys(key('blob:*'))]).toEqual([[], []]);
  },
);

test('uploads at the same moment cannot pass the quota together, and wrong bytes are not stored', async () => {
  const { store, blobs, put, cleanLater, objects } = await storeWith({ blobExpiryMs: 60_000, blobBytes: 250 * KIB });
  const wrong = blobs.write(refOf(sha256('right')), 5, [Buffer.from('wrong')], 'own');
  await expect(wrong).rejects.toMatchObject({ code: 'invalid_args' });
  const tries = await Promise.allSettled(Array.from({ length: 5 }, () => put(randomBytes(100 * KIB))));
  expect(tries.map((each) => each.reason?.code).sort()).toEqual([
    'too_large',
    'too_large',
    'too_large',
    undefined,
    undefined,
  ]);
  await cleanLater();
  expect([objects().length, (await store.blobUsage('a')).bytes]).toEqual([2, 200 * KIB]);
});
