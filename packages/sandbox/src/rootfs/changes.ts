// What a workspace keeps outside /workspace, in a directory of its own:
//   tmp/                  /tmp, which is also the home of a job that is not root
//   layers/DIGEST/upper/  what root has changed in that image
//   images/NAME           the digest that the image of that name had then
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { ExecfleetError, type ImageFacts, persistsAll, quote, type SandboxPlan } from '@execfleet/protocol';
import { replaceFile } from '@execfleet/runtime';
import { readWords } from './host-files.ts';
import { type HostMap, lastingTmp } from './host-map.ts';

type Image = Omit<ImageFacts, 'env'>;

export function hasChanges(map: HostMap): map is HostMap & { changes: string } {
  return map.changes !== undefined && existsSync(map.changes);
}

/** The workspace's layer on this image, if it has one. Throws if its changes belong to another version of the image. */
export function lastingLayer({ changes }: HostMap, { name, sha256 }: Image): string | undefined {
  if (changes === undefined) return undefined;
  if (existsSync(`${changes}/layers/${sha256}`)) return `${changes}/layers/${sha256}`;
  const [earlier] = readWords(`${changes}/images/${name}`);
  if (earlier === undefined) return undefined;
  throw new ExecfleetError(
    'invalid_args',
    `the workspace keeps changes to an earlier version of the image ${quote(name)}, sha256:${earlier}; use an image that is that version, or another workspace`,
    { field: 'image' },
  );
}

/** Any root job makes the directory, which shows later jobs that the workspace may hold other users' files. */
export function prepareChanges({ changes }: HostMap, { mounts, image, isRoot }: SandboxPlan): void {
  if (changes === undefined || !(isRoot || persistsAll(mounts))) return;
  mkdirSync(lastingTmp(changes), { recursive: true });
  if (!image || !isRoot || !persistsAll(mounts) || existsSync(`${changes}/layers/${image.sha256}`)) return;
  mkdirSync(`${changes}/layers/${image.sha256}`, { recursive: true });
  recordImage(changes, image);
}

export function recordImage(changes: string, { name, sha256 }: Image): void {
  mkdirSync(`${changes}/images`, { recursive: true });
  replaceFile(`${changes}/images/${name}`, sha256);
}

/** The directory that holds what root has changed in the image with this digest. */
export function changedFilesOf(changes: string, digest: string): string {
  return `${changes}/layers/${digest}/upper`;
}

/** The digests of the images that root has changed, and the names that they had. Throws if it cannot read them. */
export function changedImages(changes: string): { digests: string[]; images: [name: string, digest: string][] } {
  const namesIn = (inner: string): string[] =>
    existsSync(`${changes}/${inner}`) ? readdirSync(`${changes}/${inner}`).sort() : [];
  const digests = namesIn('layers').filter((digest) => existsSync(changedFilesOf(changes, digest)));
  const images = namesIn('images')
    .map((name): [string, string] => [name, readFileSync(`${changes}/images/${name}`, 'utf8').trim()])
    .filter(([, digest]) => digests.includes(digest));
  return { digests, images };
}
