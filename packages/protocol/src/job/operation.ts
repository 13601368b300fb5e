import { z } from 'zod';
import { blobRefSchema } from '../api/blobs.ts';
import { count } from '../encoding/quantities.ts';
import { sandboxPathSchema } from '../files/workspace-paths.ts';
import { networkSchema, sessionTimesSchema } from './session-fields.ts';

/** These work on a workspace and in a session alike. */
const FILE_OPERATIONS = ['read', 'write', 'list', 'download'] as const;
export const WORKSPACE_OPERATIONS = ['delete', 'snapshot', 'restore'] as const;
export const SESSION_OPERATIONS = ['connect', 'extend', 'restrict', 'stat', 'remove', 'watch'] as const;

const OPERATION_FIELDS = {
  path: ['read', 'list', 'download', 'stat', 'remove', 'watch'],
  recursive: ['list', 'watch'],
  writeId: ['write'],
  appendAt: ['write'],
  depth: ['stat'],
  network: ['restrict'],
  snapshot: ['restore'],
  port: ['connect'],
  idleMs: ['extend'],
  lifetimeMs: ['extend'],
};

const REQUIRED_FIELDS = {
  read: 'path',
  remove: 'path',
  restore: 'snapshot',
  connect: 'port',
  restrict: 'network',
} as const;

/** Something done to a workspace or a session with no command. It is queued, authorised and audited as any job is. */
export const operationSchema = z
  .strictObject({
    kind: z.enum([...FILE_OPERATIONS, ...WORKSPACE_OPERATIONS, ...SESSION_OPERATIONS]),
    path: sandboxPathSchema.optional(),
    recursive: z.boolean().optional(),
    /** A name that the writes of one file's parts share. */
    writeId: z.string().min(1).max(64).optional(),
    /** Each file must have this size and be as the same `writeId` left it. Its content goes after that. */
    appendAt: z.int().min(1).optional(),
    /** How many levels below the path are described too. */
    depth: count({ min: 0, max: 64 }).optional(),
    /** Takes the place of the session's `network`. */
    network: networkSchema.optional(),
    snapshot: blobRefSchema.optional(),
    /** On the session's loopback. The job's live input goes to the server there, and its answers are the job's stdout. */
    port: count({ min: 1, max: 65_535 }).optional(),
    ...sessionTimesSchema.shape,
  })
  .superRefine((operation, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    for (const [kind, field] of Object.entries(REQUIRED_FIELDS))
      if (operation.kind === kind && operation[field] === undefined) refuse(field, 'is required');
    if (operation.kind === 'extend' && (operation.idleMs ?? operation.lifetimeMs) === undefined)
      refuse('lifetimeMs', 'or idleMs is required');
    if (operation.appendAt && operation.writeId === undefined) refuse('writeId', 'is required with appendAt');
    for (const [field, kinds] of Object.entries(OPERATION_FIELDS)) {
      const isGiven = operation[field as keyof typeof OPERATION_FIELDS] !== undefined;
      if (isGiven && !kinds.includes(operation.kind)) refuse(field, `is only for ${kinds.join(', ')}`);
    }
  });

export type Operation = z.output<typeof operationSchema>;
