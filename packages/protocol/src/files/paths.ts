import { posix } from 'node:path';
import { z } from 'zod';
import { quote } from '../encoding/text.ts';
import { sizeBound } from '../errors/issues.ts';

export const WORKSPACE = '/workspace';
export const TMP = '/tmp';

export const HOSTNAME = 'sandbox';

/** Where a job with DockerAccess finds the socket. */
export const DOCKER_SOCKET = '/run/docker.sock';

/** Where a bare program name is looked up after the policy's toolchains, whatever PATH the job sets for itself. */
export const FIXED_PATH = ['/usr/local/bin', '/usr/bin', '/bin'];

/** The host's programs and libraries, which any token may be granted to read. */
export const SYSTEM_DIRECTORIES = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/libx32'];

/** Made by the sandbox, the same for every job. */
export const BUILT_IN_DIRECTORIES = ['/dev', '/etc', '/proc', '/sys'];

const MAX_PATH_BYTES = 4095;

/** Text that can be handed to the kernel, which ends a string at its first NUL. */
export function kernelText(maxBytes: number) {
  return z
    .string()
    .refine((text) => !text.includes('\0'), 'must not contain a NUL character')
    .refine((text) => Buffer.byteLength(text) <= maxBytes, sizeBound(`must be at most ${maxBytes} bytes long`));
}

export const pathSchema = kernelText(MAX_PATH_BYTES).min(1);

export const absolutePathSchema = pathSchema
  .refine((path) => path.startsWith('/'), { error: ({ input }) => `must be an absolute path, not ${quote(input)}` })
  .transform((path) => posix.resolve('/', path));

export const programSchema = pathSchema.refine((name) => name.startsWith('/') || !/\/|^\.\.?$/.test(name), {
  error: ({ input }) => `must be an absolute path or a bare program name, not ${quote(input)}`,
});

/** Compares at directory boundaries: /data holds /data/a, but not /database. Both paths are normalised. */
export function contains(directory: string, path: string): boolean {
  // The cheap boundary test comes first, because each of a job's 10,000 files is compared with every mount.
  const endsAtBoundary = path.length === directory.length || path[directory.length] === '/' || directory === '/';
  return endsAtBoundary && path.startsWith(directory);
}

/** The innermost of `places` that holds `path`. */
export function innermost<Place extends { path: string }>(places: readonly Place[], path: string): Place | undefined {
  let found: Place | undefined;
  for (const place of places) {
    if (contains(place.path, path) && (!found || place.path.length > found.path.length)) found = place;
  }
  return found;
}
