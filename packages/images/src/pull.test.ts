import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join, resolve } from 'node:path';
import { MIB, sha256 } from '@execfleet/protocol';
import { openNativeSandbox, type Sandbox } from '@execfleet/sandbox';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type ImageSpec, writeImage } from '../../../test/support/fixtures/images.ts';
import { temporaryDirectory } from '../../../test/support/host/temporary.ts';
import { registryOf } from '../../../test/support/servers/registry.ts';
import { openImageCache, pullImage } from './index.ts';
import { ARCHITECTURE, parseManifest } from './layout.ts';

let sandbox: Sandbox;
beforeAll(async () => {
  const launcherPath = resolve('packages/sandbox/dist/execfleet-launcher');
  sandbox = await openNativeSandbox({ mounts: [], hidden: [], launcherPath, allowMissingCgroup: true });
});
afterAll(() => sandbox.close());

const imageWith = (spec?: ImageSpec) => writeImage(temporaryDirectory(), spec);
const withFile = (content: string | Buffer) =>
  imageWith({ layers: [[{ path: 'file', content }]], env: ['A=b=c', 'BARE'] });

/** An image whose manifest is a link to a file of the host's. */
function linkingOut(): string {
  const { layout, sha256: digest } = imageWith();
  const [blob, secret] = [join(layout, 'blobs/sha256', digest), join(temporaryDirectory(), 'secret')];
  writeFileSync(secret, 'canary');
  rmSync(blob);
  symlinkSync(secret, blob);
  return layout;
}

function archiveOf(layout: string): string {
  const archive = join(temporaryDirectory(), 'image.tar');
  execFileSync('tar', ['-cf', archive, '-C', layout, '.']);
  return `oci-archive:${archive}`;
}

/** An image with a variant for each of these. */
function indexOf(...specs: ImageSpec[]) {
  const layout = temporaryDirectory();
  const variants = specs.map((spec) => {
    writeImage(layout, spec);
    const [{ annotations: _, ...entry }] = JSON.parse(readFileSync(join(layout, 'index.json'), 'utf8')).manifests;
    return { ...entry, platform: { os: 'linux', architecture: spec.architecture ?? ARCHITECTURE } };
  });
  const mediaType = 'application/vnd.oci.image.index.v1+json';
  const index = JSON.stringify({ schemaVersion: 2, mediaType, manifests: variants });
  writeFileSync(join(layout, 'blobs/sha256', sha256(index)), index);
  const annotations = { 'org.opencontainers.image.ref.name': 'latest' };
  const manifests = [{ mediaType, digest: `sha256:${sha256(index)}`, size: index.length, annotations }];
  writeFileSync(join(layout, 'index.json'), JSON.stringify({ schemaVersion: 2, manifests }));
  return { layout, digest: sha256(index) };
}

const ELSEWHERE = { urls: ['http://127.0.0.1:9/'] };

function freshCache(maxBytes?: number) {
  const cache = openImageCache(sandbox, temporaryDirectory(), maxBytes);
  const progress: string[] = [];
  const hold = (source: string, signal = new AbortController().signal) =>
    pullImage(cache, source, { signal, onProgress: (text) => progress.push(text) });
  async function pull(source: string, signal?: AbortSignal) {
    const { image, release } = await hold(source, signal);
    release();
    return image;
  }
  const contents = () => ['images', 'drafts'].flatMap((part) => readdirSync(join(cache.directory, part)));
  return { cache, hold, pull, progress, contents };
}

test.each([
  ['oci-archive:COPY', []],
  ['docker-archive:COPY', []],
  ['dir:COPY', []],
  ['oci:COPY:zstd', ['--dest-compress-format=zstd']],
])('an image is pulled from %s, under the digest that its source has', async (form, flags) => {
  const source = form.replace('COPY', join(temporaryDirectory(), 'a copy, é'));
  execFileSync('skopeo', ['copy', '--quiet', ...flags, withFile('text').source, source]);
  const image = await freshCache().pull(source);
  expect(readFileSync(join(image.rootfs, 'file'), 'utf8')).toBe('text');
  expect([image.sha256, image.env]).toEqual([
    sha256(execFileSync('skopeo', ['inspect', '--raw', source])),
    { A: 'b=c' },
  ]);
});

test('a root directory gives the same digest on every worker, and another once a file in it has changed', async () => {
  const root = temporaryDirectory();
  mkdirSync(join(root, 'deep'));
  writeFileSync(join(root, 'deep/file'), 'one');
  const { pull } = freshCache();
  const first = await pull(`dir:${root}`);
  expect((await freshCache().pull(`dir:${root}`)).sha256).toBe(first.sha256);
  writeFileSync(join(root, 'deep/file'), 'two!');
  expect(readFileSync(join((await pull(`dir:${root}`)).rootfs, 'deep/file'), 'utf8')).toBe('two!');
});

test('an image is fetched and unpacked once, however many ask for it and by whichever source', async () => {
  const written = withFile('text');
  const { source, repository, state } = await registryOf(written.layout);
  const { pull, progress, contents } = freshCache();
  const images = [
    ...(await Promise.all([pull(source), pull(source)])),
    await pull(`${repository}@sha256:${written.sha256}`),
    await pull(written.source),
  ];
  expect(images.map(({ sha256 }) => sha256)).toEqual(Array(4).fill(written.sha256));
  expect([state.layersSent, contents().length]).toEqual([2, 1]);
  expect(progress.filter((text) => text.startsWith('unpacking'))).toEqual([
    'unpacking layer 1 of 2',
    'unpacking layer 2 of 2',
  ]);
});

test("of an image for several platforms, this host's variant is pulled under the index's digest", async () => {
  const { layout, digest } = indexOf(
    ...['riscv64', ARCHITECTURE].map((architecture) => ({
      architecture,
      layers: [[{ path: 'file', content: architecture }]],
    })),
  );
  for (const source of [(await registryOf(layout)).source, `oci:${layout}:latest`, archiveOf(layout)]) {
    const image = await freshCache().pull(source);
    expect([image.sha256, readFileSync(join(image.rootfs, 'file'), 'utf8')]).toEqual([digest, ARCHITECTURE]);
  }
});

test.each<[string, () => string | Promise<string>, RegExp]>([
  ['is not there', () => 'oci-archive:/absent.tar', /there is no \/absent.tar/],
  ['has no such tag', () => imageWith().source.replace(/latest$/, 'other'), /skopeo: .*other/],
  ['is for another processor', () => imageWith({ architecture: 's390x' }).source, /it is for "linux\/s390x"/],
  ['says that it is too large', () => imageWith({ describe: { size: 2 ** 40 } }).source, /larger than the 16 MiB/],
  ['unpacks to too much', () => withFile(Buffer.alloc(64 * MIB)).source, /larger than the 16 MiB/],
  ['has too many variables', () => imageWith({ env: Array(513).fill('A=b') }).source, /more than 512 variables/],
  ['has a layer at another address', () => imageWith({ describe: ELSEWHERE }).source, /another address/],
  ['has its settings at another address', () => imageWith({ describeConfig: ELSEWHERE }).source, /another address/],
  ['has a variant at another address', () => archiveOf(indexOf({}, { describe: ELSEWHERE }).layout), /another address/],
  ['links to a file of the host', () => `oci:${linkingOut()}:latest`, /not a plain file/],
  ['links to one from its archive', () => archiveOf(linkingOut()), /not a plain file/],
  ['spells that key otherwise', () => imageWith({ describeConfig: { URLſ: ELSEWHERE.urls } }).source, /lower case/],
  ['is a layout given as a directory', () => `dir:${imageWith().layout}`, /write oci: for dir:/],
  [
    'has too much in its top directory',
    () => imageWith({ layers: [Array.from({ length: 256 }, (_, at) => ({ path: `${at}` }))] }).source,
    /more than 256 entries/,
  ],
  [
    'has a changed layer',
    () => {
      const { source, layerFiles } = withFile('one');
      writeFileSync(layerFiles[1], readFileSync(withFile('two').layerFiles[1]));
      return source;
    },
    /digest did not match|size mismatch/i,
  ],
  [
    'is not the one that its digest names',
    async () => {
      const { layout, sha256: real } = imageWith();
      writeFileSync(join(layout, 'blobs/sha256', sha256('other')), readFileSync(join(layout, 'blobs/sha256', real)));
      return `${(await registryOf(layout)).repository}@sha256:${sha256('other')}`;
    },
    /digest/,
  ],
])('an image that %s is refused, and leaves nothing', async (_, source, reason) => {
  const { pull, contents } = freshCache(16 * MIB);
  await expect(pull(await source())).rejects.toThrow(reason);
  expect(contents()).toEqual([]);
});

test("a file's owner must be one of the image's ids, unless root owns everything", async () => {
  const pulled = freshCache().pull(imageWith({ layers: [[{ path: 'far', owner: 70_000 }]] }).source);
  if (sandbox.root?.whySingleUser) expect(existsSync(join((await pulled).rootfs, 'far'))).toBe(true);
  else await expect(pulled).rejects.toThrow('"/far" has an id above 65,535');
});

test('neither a pull that could not begin nor a damaged entry blocks the next pull', async () => {
  const { cache, pull } = freshCache();
  const { source } = withFile('text');
  rmSync(join(cache.directory, 'drafts'), { recursive: true });
  await expect(pull(source)).rejects.toMatchObject({ code: 'sandbox_unavailable' });
  mkdirSync(join(cache.directory, 'drafts'));
  writeFileSync(join((await pull(source)).directory, 'about.json'), '');
  expect(readFileSync(join((await pull(source)).rootfs, 'file'), 'utf8')).toBe('text');
});

test('an address is found under a repeated key, and an empty list or a mere word is none', () => {
  const config = `{"digest": "sha256:${sha256('')}", "size": 0, "urls": []}`;
  const parse = (first: string) => parseManifest(Buffer.from(`{${first}, "config": ${config}}`));
  expect(() => parse('"config": {"url\\u0073" : [null, "http://127.0.0.1:9/"]}')).toThrow('another address');
  expect(parse('"annotations": {"note": "\\"urls\\": [1]", "of": "OS", "OS": "linux"}').config?.size).toBe(0);
});

test('a pull that is cancelled leaves nothing', async () => {
  const registry = await registryOf(imageWith().layout);
  const { pull, contents } = freshCache();
  const cancel = new AbortController();
  void registry.hold().then(() => cancel.abort(new Error('enough')));
  await expect(pull(registry.source, cancel.signal)).rejects.toThrow('enough');
  expect(contents()).toEqual([]);
});

test('over its bound, the cache removes unwanted images, then the longest unused, and never one that is held', async () => {
  const { cache, hold, pull } = freshCache();
  const { image: held, release } = await hold(withFile('held').source);
  const [unwanted, old, recent] = await Promise.all(['a', 'b', 'c'].map((text) => pull(withFile(text).source)));
  for (const image of [recent, unwanted]) cache.markUsed(image);
  const wanted = [held, old, recent].map(({ directory }) => directory);
  const trimTo = async (images: number) => (await cache.trim(wanted, images * held.bytes)).map(({ sha256 }) => sha256);
  expect([await trimTo(4), await trimTo(3), await trimTo(2), await trimTo(0)]).toEqual([
    [],
    [unwanted.sha256],
    [old.sha256],
    [recent.sha256],
  ]);
  expect([existsSync(held.rootfs), cache.hold(old)]).toEqual([true, undefined]);
  release();
  expect([await trimTo(0), readdirSync(join(cache.directory, 'drafts'))]).toEqual([[held.sha256], []]);
  expect(statSync(join(cache.directory, 'images')).mode & 0o777).toBe(0o700);
});
