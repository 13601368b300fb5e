import { formatBytes, MIB } from '@execfleet/protocol';
import type { ImageContent } from '@modelcontextprotocol/server';

/** In base64 this is 5 MiB, the most that models take. */
export const LARGEST_IMAGE_BYTES = 3.75 * MIB;

/** The kinds that models can see, by how their files begin. A wrong type would fail the model's whole turn. */
const SIGNATURES = {
  'image/png': /^89504e470d0a1a0a0000000d49484452/,
  'image/jpeg': /^ffd8ff/,
  'image/gif': /^474946383[79]61/,
  'image/webp': /^52494646.{8}57454250/,
};

/** Undefined if the bytes are not a picture. */
export function imageOf(bytes: Buffer): { note: string; image?: ImageContent } | undefined {
  const start = bytes.toString('hex', 0, 16);
  const [mimeType] = Object.entries(SIGNATURES).find(([, signature]) => signature.test(start)) ?? [];
  if (!mimeType) return undefined;
  const what = `${mimeType}, ${bytes.length} bytes`;
  if (bytes.length > LARGEST_IMAGE_BYTES)
    return { note: `[${what}: too large to show; make a copy of at most ${formatBytes(LARGEST_IMAGE_BYTES)}]` };
  return { note: `[${what}]`, image: { type: 'image', mimeType, data: bytes.toString('base64') } };
}
