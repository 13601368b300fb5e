import { type Archive, noSealedJob, readEvent } from '@execfleet/audit';
import { ExecfleetError, parseOrThrow } from '@execfleet/protocol';
import type { FastifyInstance, FastifyReply, FastifySchema } from 'fastify';
import type { z } from 'zod';
import { type Caller, callerOf, scopeOf } from '../http/auth.ts';
import { ARCHIVE_QUERIES } from './queries.ts';

type Queries = typeof ARCHIVE_QUERIES;
/** Runs `work` and sends its value. The gateway passes one that applies its memory budget. */
type Send = (reply: FastifyReply, work: () => Promise<object>) => Promise<unknown>;

const SCHEMAS = {
  checkpoint: { operationId: 'getCheckpoint', summary: 'Read the latest checkpoint', responses: { 200: 'Checkpoint' } },
  cosigned: {
    operationId: 'getCosignedCheckpoints',
    summary: 'Read the checkpoints that witnesses have cosigned',
    responses: { 200: 'Checkpoints' },
  },
  events: { operationId: 'getArchivedEvents', summary: 'Read sealed events', responses: { 200: 'Page' } },
  seq: { operationId: 'findSeq', summary: 'Find the first sealed event since a time', responses: { 200: 'Seq' } },
  leaves: { operationId: 'getLeafHashes', summary: 'Read leaf hashes', responses: { 200: 'Hashes' } },
  inclusion: {
    operationId: 'getInclusionProof',
    summary: 'Prove that an event is in the log',
    responses: { 200: 'Hashes' },
  },
  consistency: {
    operationId: 'getConsistencyProof',
    summary: 'Prove that the log has only grown',
    responses: { 200: 'Hashes' },
  },
  receipt: {
    operationId: 'getReceipt',
    summary: "Read a job's receipt",
    responses: { 200: 'Receipt' },
    errors: [401, 404, 503],
  },
} satisfies Record<string, FastifySchema>;

/** Any token may read hashes and checkpoints. An event is visible to its own subject, and to tokens with a role. */
export function addArchiveRoutes(
  app: FastifyInstance,
  archiveFor: (caller: Caller) => Promise<Archive>,
  send: Send = (_, work) => work(),
): void {
  function route<Name extends keyof Queries>(
    name: Name,
    read: (archive: Archive, query: z.output<Queries[Name]>, scope: string | undefined) => Promise<object>,
  ): void {
    const schema: FastifySchema = {
      ...SCHEMAS[name],
      request: { query: ARCHIVE_QUERIES[name] },
      errors: [400, 401, 404, 503],
    };
    app.get(`/archive/${name}`, { schema }, async (request, reply) => {
      const query = parseOrThrow(ARCHIVE_QUERIES[name], request.query, 'the query') as z.output<Queries[Name]>;
      const scope = scopeOf(callerOf(request));
      // Before the archive is opened, so that the answer is the same where there is none.
      if ('whole' in query && query.whole && scope !== undefined)
        throw new ExecfleetError(
          'permission_denied',
          "it takes a token with the auditor role to read every subject's events",
        );
      return send(reply, async () => read(await archiveFor(callerOf(request)), query, scope));
    });
  }

  route('checkpoint', async (archive) => ({ checkpoint: await archive.checkpoint() }));
  route('cosigned', async (archive) => ({ checkpoints: await archive.cosigned() }));
  route('seq', async (archive, { time }) => ({ seq: await archive.seqAt(time) }));
  route('leaves', (archive, { from }) => archive.leaves(from).then(asText));
  route('inclusion', (archive, { seq, size }) => archive.inclusion(seq, size).then(asText));
  route('consistency', (archive, { earlier, later }) => archive.consistency(earlier, later).then(asText));
  route('events', async (archive, { from }, scope) => {
    const { entries, next } = await archive.page(from);
    return { entries: entries.filter(({ json }) => isVisible(json, scope)), next };
  });

  app.get<{ Params: { id: string } }>('/archive/receipts/:id', { schema: SCHEMAS.receipt }, (request, reply) =>
    send(reply, async () => {
      const caller = callerOf(request);
      const receipt = await (await archiveFor(caller)).receipt(request.params.id);
      if (receipt.events.every(({ event }) => isVisible(event, scopeOf(caller)))) return receipt;
      throw noSealedJob(request.params.id);
    }),
  );
}

function isVisible(json: string, scope: string | undefined): boolean {
  return scope === undefined || readEvent(json)?.payload.subject === scope;
}

function asText(hashes: Buffer[]): object {
  return { hashes: hashes.map((hash) => hash.toString('base64')) };
}
