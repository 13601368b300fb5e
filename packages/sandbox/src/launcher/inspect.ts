// The worker's end of launcher/io/inspect.c.
import type { SendRequest } from '../files/file-transfer.ts';
import type { PathEntry } from '../rootfs/resolve.ts';

export type InspectedEntry = PathEntry & { bytes?: bigint };

/** What is at a path in a sandbox or a container. Its device is made negative, so that it matches no file on the host. */
export async function inspect(sendRequest: SendRequest, path: string): Promise<InspectedEntry> {
  const reply = String((await sendRequest(['inspect', path])).subarray(4));
  const [, mode, device, inode, bytes, changedNs, destination] =
    /^(\d+) (\d+) (\d+) (\d+) (\d+) (.*)$/s.exec(reply) ?? [];
  if (!mode || !device || !inode || !bytes || !changedNs) return {};
  const entry = { mode: BigInt(mode), dev: -1n - BigInt(device), ino: BigInt(inode), ctimeNs: BigInt(changedNs) };
  return { entry, bytes: BigInt(bytes), destination: destination || undefined };
}
