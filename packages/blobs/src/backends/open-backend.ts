import { type BlobBackend, checkedKey } from './backend.ts';
import { openDirectory } from './directory.ts';

/** `location` is a directory or `s3://bucket/prefix`. Only a fleet's own processes make a directory that is missing. */
export async function openBackend(
  location: string,
  { creates = false, env = process.env, checkKey = checkedKey } = {},
): Promise<BlobBackend> {
  if (!location.startsWith('s3://')) return openDirectory(location, { creates, checkKey });
  return (await import('./s3.ts')).openS3(location, env, checkKey);
}
