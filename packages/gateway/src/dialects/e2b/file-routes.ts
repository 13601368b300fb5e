// Reads and writes the contents of a sandbox's files.
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { absolutePath, jobPath } from '@execfleet/dialects/e2b';
import { ExecfleetError, isExecfleetError, parseOrThrow, quote } from '@execfleet/protocol';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { z } from 'zod';
import { BLOCK_BYTES, streamBody, tooManyBodies } from '../../bodies/receive-body.ts';
import type { GatewayContext } from '../../context.ts';
import type { Share } from '../../limits/budget.ts';
import { respondWithBytes } from '../../responses/bytes-response.ts';
import { openCollectedFile } from '../../responses/collected-file.ts';
import { recordOf, userOf } from './access.ts';
import { jobsFor } from './jobs.ts';
import { awake } from './lifecycle.ts';
import { BATCH, partsOf, type Upload, type Writer, writeAll } from './upload.ts';

/** A batch can be nearly twice its size, and is copied once. */
const UPLOAD_BYTES = 4 * BATCH.bytes;

/** The SDKs give a request 60 s. */
const WAIT_FOR_ROOM_MS = 50_000;

const querySchema = z.object({ path: z.string().optional(), username: z.string().optional() });

export function addFileRoutes(app: FastifyInstance, gateway: GatewayContext): void {
  const { store, budgets } = gateway;

  async function begin(reply: FastifyReply): Promise<Writer & { path: string | undefined }> {
    const { request } = reply;
    const { path, username } = parseOrThrow(querySchema, request.query, 'the query');
    const [jobs, user] = [jobsFor(gateway, reply), userOf(request, username)];
    return { jobs, user, path, sandbox: await awake(jobs, recordOf(request)) };
  }

  app.get('/files', { exposeHeadRoute: false }, async (_, reply) => {
    const { jobs, sandbox, user, path: given } = await begin(reply);
    const path = absolutePath(given, user);
    const operation = { kind: 'read', path: jobPath(path) } as const;
    const job = { session: sandbox.session, operation, limits: { timeoutMs: 'max' } } as const;
    const { id, files } = await jobs
      .run(job)
      .catch((error: unknown) =>
        isExecfleetError(error, 'too_large') && store.backend
          ? jobs.run({ ...job, collectTo: 'blobs' })
          : Promise.reject(error),
      );
    const [name = '', file] = Object.entries(files)[0] ?? [];
    if (file?.masked) throw new ExecfleetError('unreadable', `${quote(path)} holds one of the policy's secrets`);
    const ended = await store.peek(id);
    return respondWithBytes(gateway, reply, (share) => openCollectedFile(store, jobs.caller, ended, name, share));
  });

  app.post('/files', async (request, reply) => {
    const { path, ...writer } = await begin(reply);
    // The gateway has relabelled every body as JSON.
    const [type = ''] = request.raw.headersDistinct['content-type'] ?? [];
    const isMultipart = /^multipart\//i.test(type);
    if (!isMultipart && !path) throw new ExecfleetError('invalid_args', 'name the file, as path in the query');
    const isZipped = request.headers['content-encoding']?.toLowerCase() === 'gzip';

    return budgets.bodies.use(writer.jobs.subject, writer.jobs.signal, async (share) => {
      const raw = streamBody(gateway, request.raw);
      const content = counted(isZipped ? pipeline(raw, createGunzip(), () => {}) : raw, share);
      return writeAll(writer, isMultipart ? named(partsOf(content, type), path) : [{ path: path ?? '', content }]);
    });
  });
}

/** The SDKs give no length, and a short body must not wait behind long ones. */
async function* counted(body: AsyncIterable<Buffer>, share: Share): AsyncGenerator<Buffer, void> {
  let bytes = 0;
  for await (const piece of body) {
    const becomesLong = bytes < BLOCK_BYTES && bytes + piece.length >= BLOCK_BYTES;
    if (becomesLong && !(await share.reserveWithin(UPLOAD_BYTES, WAIT_FOR_ROOM_MS))) throw tooManyBodies();
    bytes += piece.length;
    yield piece;
  }
}

/** In a part's name, an escape cannot be told from text that looks like one, so a path in the query is the better one. */
async function* named(parts: AsyncIterable<Upload>, path: string | undefined): AsyncGenerator<Upload, void> {
  for await (const part of parts) yield { ...part, path: path ?? part.path };
}
