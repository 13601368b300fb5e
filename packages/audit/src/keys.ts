import { createPublicKey, hash, type KeyObject } from 'node:crypto';

/** The 32 bytes of RFC 8032, from either half of a pair. */
export function rawPublicKey(key: KeyObject): Buffer {
  const { x = '' } = (key.type === 'private' ? createPublicKey(key) : key).export({ format: 'jwk' });
  return Buffer.from(x, 'base64url');
}

export function fingerprintOf(key: KeyObject): string {
  return hash('sha256', rawPublicKey(key)).slice(0, 16);
}

/** Node skips what is not base64, so that many texts would decode to one value. Such a text gives no bytes here. */
export function fromBase64(text: string): Buffer {
  const bytes = Buffer.from(text, 'base64');
  return bytes.toString('base64') === text ? bytes : Buffer.alloc(0);
}
