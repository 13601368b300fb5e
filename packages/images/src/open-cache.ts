import { accessSync, constants, mkdirSync } from 'node:fs';
import { DEFAULTS, ExecfleetError, messageOf } from '@execfleet/protocol';
import type { Sandbox } from '@execfleet/sandbox';
import { ImageCache } from './cache.ts';

/** Throws if the back end runs no images, or the directory cannot be used. */
export function openImageCache(sandbox: Sandbox, directory: string, maxBytes = DEFAULTS.imageCacheBytes): ImageCache {
  if (!sandbox.root) {
    const message = "the docker back end cannot run the policy's images; remove them, or use --sandbox-type native";
    throw new ExecfleetError('invalid_args', message, { field: 'images' });
  }
  makeImageDirectory(directory);
  return new ImageCache({ directory, maxBytes }, sandbox.root);
}

export function makeImageDirectory(directory: string): void {
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    accessSync(directory, constants.W_OK);
  } catch (error) {
    const message = `cannot keep images in ${directory}: ${messageOf(error)}; choose another --image-dir`;
    throw new ExecfleetError('invalid_args', message, { field: 'imageDir' });
  }
}
