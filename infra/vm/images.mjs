// The images that the guests' engines load. No registry is asked: each base image has a stand-in that is made here.
import { copyFileSync, cpSync, existsSync, mkdirSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { condaProgram } from '../bootstrap/conda.mjs';
import { makeDebianRoot } from '../bootstrap/debian-root.mjs';
import { insist, ROOT, say } from '../bootstrap/shell.mjs';
import { program } from '../bootstrap/system-packages.mjs';
import { CACHE } from './boot-files.mjs';

export const IMAGE_BUILDERS = [program('buildah'), program('mmdebstrap')];

const IMAGES = join(CACHE, 'images');
const STAND_INS = {
  node: 'docker.io/library/node:24-bookworm-slim',
  redis: 'docker.io/library/redis:7.2',
  busybox: 'localhost/busybox:latest',
};

/** @param {string[]} args */
const buildah = (...args) =>
  insist(
    [
      'buildah',
      '--storage-driver=overlay',
      `--root=${IMAGES}/storage`,
      `--runroot=${IMAGES}/run`,
      '--storage-opt=overlay.skip_mount_home=true',
      ...args,
    ],
    {
      env: { BUILDAH_ISOLATION: 'chroot', BUILDAH_FORMAT: 'docker' },
    },
  );

/**
 * @param {string} name
 * @param {string} image
 * @param {string[]} how
 */
function build(name, image, ...how) {
  say(`building the image ${image} (buildah)`);
  buildah('build', '--layers', '--pull-never', `--tag=${image}`, ...how);
  const draft = join(IMAGES, 'draft');
  rmSync(draft, { force: true });
  buildah('push', image, `docker-archive:${draft}:${image}`);
  renameSync(draft, join(IMAGES, `${name}.tar`));
}

export function buildStandIns() {
  if (existsSync(join(IMAGES, 'busybox.tar'))) return;
  const context = join(IMAGES, 'context');
  rmSync(context, { recursive: true, force: true });
  mkdirSync(context, { recursive: true });
  makeDebianRoot(join(context, 'debian.tar'), []);
  const node = dirname(dirname(realpathSync(condaProgram('nodejs', '24', 'node'))));
  cpSync(node, join(context, 'node'), { recursive: true, verbatimSymlinks: true });
  copyFileSync('/etc/ssl/certs/ca-certificates.crt', join(context, 'authorities.crt'));
  copyFileSync('/bin/busybox', join(context, 'busybox'));
  const file = join(ROOT, 'infra/vm/stand-ins.Dockerfile');
  for (const [name, image] of Object.entries(STAND_INS))
    build(name, image, `--file=${file}`, `--target=${name}`, context);
  rmSync(context, { recursive: true });
}

/** From the shipped Dockerfile. On the host this takes minutes, and in a guest half an hour. */
export function buildFleetImage() {
  build('execfleet', 'localhost/execfleet:latest', ROOT);
  buildah('rmi', '--prune');
}
