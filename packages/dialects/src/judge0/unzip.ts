import { buffer } from 'node:stream/consumers';
import { formatBytes, messageOf, quote } from '@execfleet/protocol';
import { JUDGE0_BOUNDS } from './settings.ts';
import { InvalidSubmission } from './submission.ts';

const MODE = { type: 0o170000, link: 0o120000, executable: 0o111 };

export interface Unzipped {
  files: Record<string, { data: Buffer; executable: boolean }>;
  directories: string[];
}

/** The library refuses a path that leads outside, and an entry that is longer than it claims to be. */
export async function unzip(zip: Buffer): Promise<Unzipped> {
  const { fromBufferPromise } = await import('yauzl');
  const { zipBytes, zipEntries } = JUDGE0_BOUNDS;
  const files = new Map<string, Unzipped['files'][string]>();
  const directories: string[] = [];
  try {
    const archive = await fromBufferPromise(zip);
    if (archive.entryCount > zipEntries) throw new Error(`it has more than ${zipEntries} entries`);
    let bytes = 0;
    for await (const entry of archive.eachEntry()) {
      const { fileName, uncompressedSize, externalFileAttributes } = entry;
      const mode = externalFileAttributes >>> 16;
      bytes += uncompressedSize;
      if (bytes > zipBytes) throw new Error(`it holds more than ${formatBytes(zipBytes)}`);
      if ((mode & MODE.type) === MODE.link) throw new Error(`${quote(fileName)} is a symbolic link`);
      if (fileName.endsWith('/')) directories.push(fileName);
      else {
        const data = await buffer(await archive.openReadStreamPromise(entry));
        files.set(fileName.replace(/^\.\//, ''), { data, executable: (mode & MODE.executable) !== 0 });
      }
    }
  } catch (error) {
    throw new InvalidSubmission({ additional_files: [`cannot be unzipped: ${messageOf(error).slice(0, 200)}`] });
  }
  return { files: Object.fromEntries(files), directories: directories.filter((path) => path !== './') };
}
