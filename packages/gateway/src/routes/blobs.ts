import { checkBlobSize, type SubjectBlobs } from '@execfleet/blobs';
import { requireCapability } from '@execfleet/policy';
import {
  blobRefSchema,
  type Capability,
  ExecfleetError,
  missingRequestSchema,
  noBlobStore,
  noSuchBlob,
  parseBounded,
  parseOrThrow,
  uploadIdSchema,
} from '@execfleet/protocol';
import type { FastifyInstance, FastifyRequest, FastifySchema } from 'fastify';
import { z } from 'zod';
import { streamBody, withBody } from '../bodies/receive-body.ts';
import type { GatewayContext } from '../context.ts';
import { callerOf, requireOperator, scopeOf, visibleSubject } from '../http/auth.ts';
import { closeSignal } from '../http/close-signal.ts';
import { BYTES, respondWithBytes, WINDOW_BYTES } from '../responses/bytes-response.ts';
import { respondToQuery } from '../responses/json-response.ts';
import { blobQuerySchema, drainQuerySchema, snapshotsQuerySchema } from './queries.ts';

const path = z.object({ ref: blobRefSchema });
const uploadPath = z.object({ id: uploadIdSchema });

const SCHEMAS = {
  getBlobUsage: {
    operationId: 'getBlobUsage',
    summary: "Read what the caller's blobs take",
    responses: { 200: 'BlobUsage' },
    errors: [401, 503],
  },
  findMissingBlobs: {
    operationId: 'findMissingBlobs',
    summary: 'Ask which blobs have to be sent',
    request: { body: 'MissingRequest' },
    responses: { 200: 'Missing' },
    errors: [400, 401, 403, 503],
  },
  putBlob: {
    operationId: 'putBlob',
    summary: 'Store a blob, whose bytes are the body',
    request: { path, query: blobQuerySchema },
    responses: { 200: 'Blob' },
    errors: [400, 401, 403, 413, 429, 503],
  },
  getBlob: {
    operationId: 'getBlob',
    summary: 'Read a blob',
    request: { path },
    responses: { 200: BYTES },
    errors: [400, 401, 403, 404, 503],
  },
  deleteBlob: {
    operationId: 'deleteBlob',
    summary: 'Delete a blob, a tree or a snapshot',
    request: { path },
    responses: { 200: 'BlobDeletion' },
    errors: [400, 401, 403, 404, 503],
  },
  releaseUpload: {
    operationId: 'releaseUpload',
    summary: 'Let go of the blobs that were stored for an upload',
    request: { path: uploadPath },
    errors: [400, 401, 403, 503],
  },
  commitTree: {
    operationId: 'commitTree',
    summary: 'Make a tree of blobs that have been stored',
    request: { path },
    responses: { 200: 'Tree' },
    errors: [400, 401, 403, 404, 413, 503],
  },
  getTree: {
    operationId: 'getTree',
    summary: 'Check that a blob is a tree',
    request: { path },
    responses: { 200: 'Tree' },
    errors: [400, 401, 403, 404, 503],
  },
  listSnapshots: {
    operationId: 'listSnapshots',
    summary: "List a subject's snapshots",
    request: { query: snapshotsQuerySchema },
    responses: { 200: 'Snapshots' },
    errors: [400, 401, 403, 503],
  },
  drainNode: {
    operationId: 'drainNode',
    summary: "Move a node's workspaces to the blob store",
    request: { query: drainQuerySchema },
    responses: { 200: 'DrainStatus' },
    errors: [400, 401, 403, 404, 503],
  },
} satisfies Record<string, FastifySchema>;

export function addBlobRoutes(app: FastifyInstance, context: GatewayContext): void {
  const { store, budgets } = context;
  const subjectOf = (request: FastifyRequest): string => callerOf(request).claims.sub;
  const refIn = ({ params }: FastifyRequest): string => parseOrThrow(path, params, 'the path').ref;

  function blobsFor(request: FastifyRequest, capability: Capability, forWhat: string): SubjectBlobs {
    requireCapability(callerOf(request).claims, capability, forWhat);
    if (!store.backend) throw noBlobStore('the gateway');
    return store.blobs(subjectOf(request));
  }
  const forReading = (request: FastifyRequest) => blobsFor(request, 'FilesystemRead', 'reading blobs');
  const forWriting = (request: FastifyRequest) => blobsFor(request, 'FilesystemWrite', 'storing blobs');

  app.get('/blobs', { schema: SCHEMAS.getBlobUsage }, (request) => store.blobUsage(subjectOf(request)));

  app.post('/blobs/missing', { schema: SCHEMAS.findMissingBlobs }, (request, reply) => {
    const blobs = forWriting(request);
    return withBody(context, reply, {}, async (body) => {
      const asked = parseBounded(missingRequestSchema, body, 'the body');
      return { missing: await blobs.missing(asked.blobs, asked.purpose) };
    });
  });

  app.put('/blobs/:ref', { schema: SCHEMAS.putBlob }, (request, reply) => {
    const [blobs, ref] = [forWriting(request), refIn(request)];
    const { purpose } = parseOrThrow(blobQuerySchema, request.query, 'the query');
    const bytes = Number(request.headers['content-length']);
    if (Number.isNaN(bytes)) throw new ExecfleetError('invalid_args', 'a blob must be sent with a Content-Length');
    checkBlobSize(bytes);
    return budgets.bodies.use(subjectOf(request), closeSignal(reply), async (share) => {
      await share.reserve(WINDOW_BYTES);
      await blobs.write(ref, bytes, streamBody(context, request.raw), purpose);
      return { blob: ref };
    });
  });

  app.get('/blobs/:ref', { schema: SCHEMAS.getBlob, exposeHeadRoute: false }, (request, reply) => {
    const [blobs, ref] = [forReading(request), refIn(request)];
    return respondWithBytes(context, reply, async () => (onSize) => blobs.read(ref, onSize));
  });

  app.delete('/blobs/:ref', { schema: SCHEMAS.deleteBlob }, (request) => {
    const { claims } = callerOf(request);
    requireCapability(claims, 'FilesystemDelete', 'deleting blobs');
    return store.deleteBlob(claims, refIn(request));
  });

  app.delete('/uploads/:id', { schema: SCHEMAS.releaseUpload }, async (request) => {
    await forWriting(request).release(parseOrThrow(uploadPath, request.params, 'the path').id);
    return {};
  });

  app.post('/trees/:ref', { schema: SCHEMAS.commitTree }, (request, reply) => {
    const [blobs, tree] = [forWriting(request), refIn(request)];
    return respondToQuery(context, reply, () => blobs.commitTree(tree).then(() => ({ tree })));
  });

  app.get('/trees/:ref', { schema: SCHEMAS.getTree }, async (request) => {
    const ref = refIn(request);
    if (await forReading(request).isTree(ref)) return { tree: ref };
    throw noSuchBlob({ ref, isTree: true });
  });

  app.get('/snapshots', { schema: SCHEMAS.listSnapshots }, (request, reply) => {
    const caller = callerOf(request);
    const subject = visibleSubject(caller, parseOrThrow(snapshotsQuerySchema, request.query, 'the query').subject);
    if (scopeOf(caller) !== undefined) requireCapability(caller.claims, 'FilesystemRead', 'listing snapshots');
    return respondToQuery(context, reply, async () => ({ snapshots: await store.snapshots(subject) }));
  });

  app.post<{ Params: { node: string } }>('/nodes/:node/drain', { schema: SCHEMAS.drainNode }, (request) => {
    requireOperator(callerOf(request), 'drain a node');
    const query = parseOrThrow(drainQuerySchema, request.query, 'the query');
    return store.drainNode(request.params.node, query.request, subjectOf(request));
  });
}
