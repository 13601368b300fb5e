import { copyFileSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { attempt, giveUp, insist, ROOT, say } from '../bootstrap/shell.mjs';

export const CACHE = join(ROOT, '.cache/vm');

// What it takes to mount a 9p share, an overlay and a disk, in the order of their dependencies. A kernel may have some built in.
const MODULES =
  'virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs fscache 9pnet 9pnet_virtio 9p overlay loop crc16 crc32c_generic mbcache jbd2 ext4'.split(
    ' ',
  );

/**
 * @param {string} script The guest's PID 1, in this directory.
 * @returns {{ kernel: string, initramfs: string }}
 */
export function prepareBootFiles(script) {
  const unpacked = join(CACHE, 'kernel');
  if (!existsSync(unpacked)) unpackKernel(unpacked);
  const files = readdirSync(unpacked, { recursive: true, encoding: 'utf8' }).map((file) => join(unpacked, file));
  const kernel =
    files.find((file) => basename(file).startsWith('vmlinuz')) ?? giveUp(`there is no kernel in ${unpacked}`);
  const modules = MODULES.flatMap((name) => files.filter((file) => basename(file).startsWith(`${name}.ko`)));
  return { kernel, initramfs: packInitramfs(modules, script) };
}

/**
 * Debian's kernel is unpacked and not installed, so the host's own boot is untouched.
 * @param {string} destination
 */
function unpackKernel(destination) {
  const newestImage = () =>
    /Depends: (linux-image-\S+)/.exec(attempt(['apt-cache', 'depends', 'linux-image-amd64']).output)?.[1];
  const download = join(CACHE, 'download');
  rmSync(download, { recursive: true, force: true });
  mkdirSync(download, { recursive: true });

  say("downloading Debian's kernel");
  const fetch = () => attempt(['apt-get', 'download', newestImage() ?? 'linux-image-amd64'], { cwd: download });
  if (!fetch().ok) {
    attempt(['apt-get', 'update']);
    const { ok, output } = fetch();
    if (!ok) giveUp(`cannot download Debian's linux-image-amd64; try \`sudo apt-get update\` first:\n${output}`);
  }
  const [archive = ''] = readdirSync(download);
  insist(['dpkg-deb', '--extract', archive, 'unpacked'], { cwd: download });
  renameSync(join(download, 'unpacked'), destination);
  rmSync(download, { recursive: true });
}

/**
 * @param {string[]} modules
 * @param {string} first
 * @returns {string}
 */
function packInitramfs(modules, first) {
  const tree = join(CACHE, `${first}.initramfs`);
  rmSync(tree, { recursive: true, force: true });
  mkdirSync(join(tree, 'host'), { recursive: true });
  for (const file of ['/bin/busybox', ...modules]) copyFileSync(file, join(tree, basename(file)));

  const guest = [
    join(ROOT, 'infra/vm', first),
    process.execPath,
    join(ROOT, '.cache/conformance'),
    ...process.argv.slice(2),
  ];
  const script = [
    '#!/busybox sh',
    ...modules.map((file) => `/busybox insmod /${basename(file)}`),
    '/busybox mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host',
    `exec /busybox switch_root /host /bin/sh ${guest.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ')}`,
  ];
  writeFileSync(join(tree, 'init'), `${script.join('\n')}\n`, { mode: 0o755 });
  insist(['sh', '-c', 'find . | cpio --quiet -o -H newc > "$PWD.cpio"'], { cwd: tree });
  return `${tree}.cpio`;
}
