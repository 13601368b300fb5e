// The queue of callbacks, and the secrets that sign them. See callbacks.lua.
import { randomBytes, randomUUID } from 'node:crypto';
import {
  type CallbackStatus,
  callbackSchema,
  callbackStatusSchema,
  canonicalJson,
  claimsSchema,
  ExecfleetError,
  quote,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { type Consumer, openPoolReader } from '../delivery/dequeue.ts';
import { releasedSchema } from '../delivery/enqueue.ts';
import { isJobId } from '../jobs/load.ts';
import { CALLBACK_POOL, EVENTS_PER_MINUTE } from '../redis/scripts.ts';
import { isoTime } from '../results/unrun-result.ts';

const PROBLEM_LENGTH = 300;

const requestSchema = z.object({ callback: callbackSchema, grants: claimsSchema.pick({ caps: true, hosts: true }) });
const claimSchema = z.tuple([z.string(), z.string(), z.number(), z.array(z.string())]).nullable();
const releaseSchema = z.tuple([releasedSchema, z.number()]);
const { state, receiver, attempts, problem } = callbackStatusSchema.shape;
const statusSchema = z.tuple([z.string(), state, receiver, attempts, problem, z.number().nullable()]).nullable();

export type CallbackEnding =
  { how: 'delivered' } | { how: 'failed'; problem: string } | { how: 'retrying'; problem: string; delayMs: number };

/** One attempt to send a job's callback. Unless it is ended within its lease, the callback is sent again. */
export interface CallbackAttempt {
  id: string;
  subject: string;
  /** From 1. */
  number: number;
  /** Undefined if it cannot be read. */
  request: z.infer<typeof requestSchema> | undefined;
  secrets: string[];
  end(ending: CallbackEnding): Promise<void>;
}

/** Adds the callbacks that are due to BullMQ, and resolves to whether the namespace has ever had one. */
export async function releaseCallbacks({ script, enqueue }: StoreContext): Promise<boolean> {
  const [released, total] = releaseSchema.parse(await script('releaseDueCallbacks'));
  await enqueue(released);
  return total > 0;
}

export function openCallbackReader(context: StoreContext, consumer: Consumer) {
  return openPoolReader(context, CALLBACK_POOL, consumer);
}

/** Undefined if the callback is not this caller's to send. */
export async function claimCallback(
  { replicated, enqueue }: StoreContext,
  id: string,
  leaseMs: number,
): Promise<CallbackAttempt | undefined> {
  const sender = randomUUID();
  const reply = claimSchema.parse(await replicated('claimCallback', id, sender, leaseMs, newSecret()));
  if (!reply) return undefined;
  const [subject, request, number, secrets] = reply;
  async function end(ending: CallbackEnding): Promise<void> {
    const problem = 'problem' in ending ? ending.problem.replace(/\p{Cc}/gu, ' ').slice(0, PROBLEM_LENGTH) : '';
    const details = [ending.how, problem.toWellFormed(), 'delayMs' in ending ? ending.delayMs : 0];
    await enqueue(releasedSchema.parse(await replicated('endCallbackAttempt', id, sender, ...details)));
  }
  return { id, subject, number, request: requestSchema.safeParse(JSON.parse(request)).data, secrets, end };
}

/** With `scope`, another subject's job is as good as none. */
export async function callbackStatus({ script }: StoreContext, id: string, scope?: string): Promise<CallbackStatus> {
  const reply = isJobId(id) ? statusSchema.parse(await script('inspectCallback', id)) : null;
  if (!reply || (scope ?? reply[0]) !== reply[0])
    throw new ExecfleetError('not_found', `there is no job ${quote(id)} with a callback, or its retention has ended`);
  const [, state, receiver, attempts, problem, dueAt] = reply;
  return { id, state, receiver, attempts, problem, nextAttemptAt: isoTime(dueAt) };
}

export async function callbackSecret({ replicated }: StoreContext, subject: string): Promise<string> {
  return z.string().parse(await replicated('callbackSecret', subject, newSecret()));
}

export async function rotateCallbackSecret(
  { replicated }: StoreContext,
  { sub: subject, jti: tokenId }: { sub: string; jti: string },
  secret = newSecret(),
): Promise<string> {
  if (await replicated('callbackSecret', subject, secret, canonicalJson({ subject, tokenId }))) return secret;
  throw new ExecfleetError(
    'queue_full',
    `a secret may be replaced ${EVENTS_PER_MINUTE} times a minute; try again later`,
  );
}

function newSecret(): string {
  return `whsec_${randomBytes(32).toString('base64')}`;
}
