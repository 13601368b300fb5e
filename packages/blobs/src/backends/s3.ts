import { createHash } from 'node:crypto';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { pipeline } from 'node:stream/promises';
import { digestIn, ExecfleetError, errnoOf, KIB, messageOf, sha256 } from '@execfleet/protocol';
import { AwsV4Signer } from 'aws4fetch';
import type { Bytes } from '../blobs.ts';
import { withRetries } from '../retries.ts';
import { type BlobBackend, checkedKey, type KeyCheck } from './backend.ts';

/** A store that sends and takes nothing for this long is away. */
const SILENCE_MS = 30_000;

interface Upload {
  ref: string;
  bytes: number;
  source: Bytes;
}

/** Takes the endpoint, the region and the credentials from the variables that AWS's own tools read. */
export function openS3(location: string, env: NodeJS.ProcessEnv, checkKey: KeyCheck = checkedKey): BlobBackend {
  const { hostname: bucket, pathname } = new URL(location);
  const prefix = `${pathname.replace(/\/+$/, '')}/`;
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || 'us-east-1';
  const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL;
  const base = endpoint ? `${endpoint.replace(/\/+$/, '')}/${bucket}` : `https://${bucket}.s3.${region}.amazonaws.com`;
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_SESSION_TOKEN } = env;
  const label = `s3://${bucket}${prefix}`;
  if (!accessKeyId || !secretAccessKey)
    throw new ExecfleetError(
      'invalid_args',
      `the blob store ${label} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY`,
    );
  if (!/^https?:\/\//.test(base) || !URL.canParse(base))
    throw new ExecfleetError('invalid_args', 'AWS_ENDPOINT_URL must be an http:// or https:// URL');
  const signing = { accessKeyId, secretAccessKey, sessionToken: AWS_SESSION_TOKEN || undefined, region, service: 's3' };
  const cache = new Map<string, ArrayBuffer>();
  const fault = (reason: string, lasting?: true): ExecfleetError =>
    new ExecfleetError('unavailable', `the blob store at ${label}: ${reason}`, lasting && { lasting });
  const unreachable = (error: unknown): ExecfleetError => fault(messageOf(error) || String(errnoOf(error)));

  async function send(method: string, key: string, upload?: Upload): Promise<IncomingMessage> {
    const digest = { 'x-amz-content-sha256': upload ? digestIn(upload.ref) : sha256('') };
    const url = base + prefix + checkKey(key);
    const signed = await new AwsV4Signer({ ...signing, cache, method, url, headers: digest }).sign();
    const headers = { ...Object.fromEntries(signed.headers), ...(upload && { 'content-length': upload.bytes }) };
    const request = (url.startsWith('https:') ? httpsRequest : httpRequest)(url, { method, headers });
    request.setTimeout(SILENCE_MS, () => request.destroy(new Error('it did not answer in time')));
    return new Promise((resolve, reject) => {
      async function* body(): AsyncGenerator<Buffer, void> {
        try {
          yield* upload?.source ?? [];
        } catch (error) {
          reject(error);
          throw error;
        }
      }
      request.on('response', resolve).on('error', (error) => reject(unreachable(error)));
      pipeline(body(), request).catch((error: unknown) => reject(unreachable(error)));
    });
  }

  async function* piecesOf(response: IncomingMessage): AsyncGenerator<Buffer, void> {
    try {
      // The timeout is for the store. It must not run while the reader is the slow one.
      for await (const piece of response) {
        response.socket?.setTimeout(0);
        yield piece;
        if (!response.complete) response.socket?.setTimeout(SILENCE_MS);
      }
    } catch (error) {
      throw unreachable(error);
    }
  }

  /** Reads an answer that is not a blob. Resolves to false for a key that is not there, and throws for other errors. */
  async function isSuccess(response: IncomingMessage): Promise<boolean> {
    const { statusCode: status = 0 } = response;
    let text = '';
    for await (const piece of piecesOf(response)) if (text.length < 4 * KIB) text += piece;
    const code = /<Code>(\w{1,64})<\/Code>/.exec(text)?.[1];
    if (status < 300 || code === 'NoSuchKey') return status < 300;
    throw fault(`it answered ${status}${code ? ` ${code}` : ''}`, status < 500 && status !== 429 ? true : undefined);
  }

  const put: BlobBackend['put'] = async (key, content, source) => {
    if (!(await isSuccess(await send('PUT', key, { ...content, source })))) throw fault('it refused a new key', true);
  };

  return {
    id: sha256(label).slice(0, 32),
    label,
    put,
    async replace(key, source) {
      const hash = createHash('sha256');
      let bytes = 0;
      for await (const piece of source()) {
        hash.update(piece);
        bytes += piece.length;
      }
      await put(key, { ref: `sha256:${hash.digest('hex')}`, bytes }, source());
    },
    get: (key) =>
      withRetries(async () => {
        const response = await send('GET', key);
        if (response.statusCode === 200) return piecesOf(response);
        if (await isSuccess(response)) throw fault(`it answered ${response.statusCode}`, true);
        return undefined;
      }),
    delete: async (key) => void (await isSuccess(await send('DELETE', key))),
  };
}
