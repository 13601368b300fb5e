import { once } from 'node:events';
import { join, resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { openImageCache } from '@execfleet/images';
import { parsePolicy } from '@execfleet/policy';
import { openNativeSandbox } from '@execfleet/sandbox';
import { expect, onTestFinished, test, vi } from 'vitest';
import { writeImage } from '../../../../test/support/fixtures/images.ts';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { WorkerImages } from './worker-images.ts';

/** The policy has the image "a", which is not there until the test writes its layout. Only the clocks are faked. */
async function afterAFailedPull() {
  const launcherPath = resolve('packages/sandbox/dist/execfleet-launcher');
  const sandbox = await openNativeSandbox({ mounts: [], hidden: [], launcherPath, allowMissingCgroup: true });
  const cache = openImageCache(sandbox, temporaryDirectory());
  const images = new WorkerImages(() => cache);
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(async () => {
    vi.useRealTimers();
    await images.close();
    await sandbox.close();
  });
  const layout = join(temporaryDirectory(), 'later');
  const source = `oci:${layout}:latest`;
  images.usePolicy(parsePolicy({ images: { a: { source } } }));
  await once(images, 'failed');
  // The pull is over once its promise has settled.
  await setImmediate();
  return { cache, images, layout, take: (sentAtMs: number) => images.take('a', source, { id: 'job', sentAtMs }) };
}

test('a job that waited through a failed pull fails however late it comes, and a newer job tries again', async () => {
  const { images, layout, take } = await afterAFailedPull();
  const sentAtMs = Date.now();
  vi.advanceTimersByTime(60_000);
  writeImage(layout);
  await expect(take(sentAtMs)).rejects.toThrow('there is no');
  expect([await take(Date.now()), images.states()]).toEqual([undefined, { a: 'pulling' }]);
});

test('a worker tries a failed pull again by itself, and no job waits for that', async () => {
  const { images, layout } = await afterAFailedPull();
  writeImage(layout);
  vi.advanceTimersByTime(301_000);
  await images.maintain();
  expect(images.states()).toEqual({ a: 'failed' });
  await once(images, 'pulled');
  await expect.poll(() => images.states()).toEqual({ a: 'ready' });
});

test('an image that was pulled for a job stays until that job has had its slot', async () => {
  const { cache, images, layout, take } = await afterAFailedPull();
  writeImage(layout);
  await take(Date.now() + 60_000);
  await once(images, 'pulled');
  const removedAfterAMinute = async () => {
    vi.advanceTimersByTime(60_000);
    await images.maintain();
    return (await cache.trim([], 0)).length;
  };
  expect(await removedAfterAMinute()).toBe(0);
  expect(await take(0)).toMatchObject({ name: 'a' });
  images.release('job');
  expect(await removedAfterAMinute()).toBe(1);
});
