import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { script, writeImage } from '../../support/fixtures/images.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';

test('a worker whose cache holds one image serves jobs for three, and gets back within its bound', async () => {
  const names = ['a', 'b', 'c'];
  const sourceOf = (name: string) =>
    writeImage(temporaryDirectory(), { layers: [[script('usr/bin/say', `echo ${name}`)]] }).source;
  const images = Object.fromEntries(names.map((name) => [name, { source: sourceOf(name) }]));
  const cache = temporaryDirectory();
  const { fleet, worker } = await fleetOnHost({ concurrency: 0, imageDir: cache }, { images });
  await worker('--image-cache', '3m');
  for (let round = 0; round < 2; round++) {
    const results = await Promise.all(names.map((image) => fleet.run({ argv: ['say'], image })));
    expect(results.map(({ stdout, error }) => error ?? stdout.trim())).toEqual(names);
    await expect.poll(() => ['images', 'drafts'].map((part) => readdirSync(join(cache, part)).length)).toEqual([1, 0]);
  }
  await expect.poll(() => all(fleet.audit({ kind: 'image.removed' }))).toHaveLength(4);
});
