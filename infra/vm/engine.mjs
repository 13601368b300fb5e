// What the host prepares for a guest that runs a container engine. engine.sh is the guest's side.
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { insist } from '../bootstrap/shell.mjs';
import { program } from '../bootstrap/system-packages.mjs';
import { TOOLS, unpack } from '../bootstrap/unpack.mjs';
import { CACHE } from './boot-files.mjs';
import { buildStandIns, IMAGE_BUILDERS } from './images.mjs';

export const ENGINE_NEEDS = [...IMAGE_BUILDERS, program('/sbin/depmod', 'kmod'), program('/sbin/iptables', 'iptables')];

/**
 * @param {string} name
 * @param {string[]} programs To put on the guest's PATH.
 * @returns {Record<string, string>} options for QEMU
 */
export function prepareEngine(name, programs) {
  if (!existsSync(join(TOOLS, 'debian/usr/bin/containerd'))) unpack('docker.io', 'containerd', 'runc');
  buildStandIns();
  const kernel = join(CACHE, 'kernel');
  insist(['/sbin/depmod', '--basedir', kernel, ...readdirSync(join(kernel, 'lib/modules'))]);
  mkdirSync(join(CACHE, 'bin'), { recursive: true });
  for (const path of programs) {
    rmSync(join(CACHE, 'bin', basename(path)), { force: true });
    symlinkSync(path, join(CACHE, 'bin', basename(path)));
  }

  const disk = join(CACHE, `${name}.disk`);
  process.on('exit', () => rmSync(disk, { force: true }));
  insist(['/sbin/mkfs.ext4', '-q', '-F', '-O', '^has_journal', disk, '20G']);
  return { m: '10240', drive: `file=${disk},format=raw,if=virtio,cache=unsafe` };
}
