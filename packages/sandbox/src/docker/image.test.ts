// The launcher runs on the host here, in place of a container, so a temporary directory stands for the image.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { sha256 } from '@execfleet/protocol';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { startLauncher } from '../launcher/process.ts';
import { launcherBinary } from '../launcher-binary.ts';
import { resolveIn } from '../rootfs/resolve.ts';
import { Image } from './image.ts';
import { imageView } from './image-view.ts';
import { mapMounts } from './mounts.ts';

function openImage({ failedStarts = 0 } = {}) {
  const root = temporaryDirectory();
  mkdirSync(`${root}/real`);
  writeFileSync(`${root}/real/tool`, 'program', { mode: 0o755 });
  symlinkSync('real', `${root}/link`);
  let starts = 0;
  async function start(args: string[]) {
    if (starts++ < failedStarts) throw new Error('the engine is down');
    const launcher = await startLauncher({
      file: await launcherBinary(),
      args: args.slice(-1),
      env: {},
      isContained: true,
    });
    onTestFinished(() => void launcher.close());
    return launcher;
  }
  const setup = { launcher: '/launcher', user: { uid: 1, gid: 1 } };
  const image = new Image({ start }, setup);
  const view = imageView(image, mapMounts({ mounts: [], hidden: [] }, new Map()), setup);
  const commands = [`${root}/absent`, `${root}/real/tool`];
  const resolve = () => resolveIn(view, { mounts: [], program: `${root}/link/tool`, cwd: `${root}/link`, commands });
  return { root, image, resolve };
}

test("the first resolve follows the image's links, also when several jobs ask at once", async () => {
  const { root, image, resolve } = openImage();
  const tool = `${root}/real/tool`;
  for (const resolution of await Promise.all([resolve(), resolve()]))
    expect(resolution).toMatchObject({ program: { realPath: tool }, realCwd: `${root}/real`, sameFileAs: [tool] });
  expect(await image.digest(tool)).toBe(sha256('program'));
});

test('a look-up that fails is tried again for the next job', async () => {
  const { root, resolve } = openImage({ failedStarts: 1 });
  await expect(resolve()).rejects.toThrow('the engine is down');
  expect((await resolve()).realCwd).toBe(`${root}/real`);
});
