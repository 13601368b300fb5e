// What clients send to a job while it runs. It waits in a stream of the job's own until the worker takes it.
import { checkCovers, grantsOf } from '@execfleet/policy/tokens';
import {
  type Claims,
  canonicalJson,
  claimsSchema,
  ExecfleetError,
  INPUT_BOUNDS,
  type InputMessage,
  isSignalName,
  LIVE_BOUNDS,
  quote,
  type TerminalSize,
  terminalSizeSchema,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import type { Attempt } from '../jobs/attempts.ts';
import { isJobId } from '../jobs/load.ts';
import { finishedChannel, outputChannel } from '../redis/pubsub.ts';
import { noSuchJob } from '../results/results.ts';

const TRY_AGAIN_MS = 250;

const WHY_CLOSED = {
  ended: 'it has ended',
  no_input: 'it was started with neither a pty nor stdin: { "open": true }',
  stdin: 'its stdin has been closed',
};

const sendReplySchema = z
  .union([
    z.tuple([z.enum(['taken', 'full', 'writers'])]),
    z.tuple([z.literal('closed'), z.enum(['ended', 'no_input', 'stdin'])]),
    z.tuple([z.literal('gap'), z.number()]),
    z.tuple([z.literal('check'), z.string()]),
  ])
  .nullable();

const takeReplySchema = z.array(z.tuple([z.string(), z.tuple([z.string(), z.string()])]));

const storedGrantsSchema = claimsSchema.pick({
  caps: true,
  tools: true,
  fs: true,
  hosts: true,
  secrets: true,
  images: true,
  limits: true,
});

export type Input =
  | { kind: 'data'; data: Buffer }
  | { kind: 'end' }
  | { kind: 'signal'; signal: string }
  | { kind: 'resize'; size: TerminalSize }
  | { kind: 'read'; bytes: number };

/** `input` is undefined for a message that this version cannot read. `cost` is what it counts for until it is delivered. */
export interface TakenInput {
  seq: number;
  cost: number;
  input: Input | undefined;
}

export interface Sending {
  /** How long to wait if the job has not read what it was sent before. */
  waitForRoomMs: number;
  signal?: AbortSignal;
}

/** Resolves once the message is stored. Another token than the job's own must grant all that the job's does. */
export async function sendInput(
  context: StoreContext,
  id: string,
  message: InputMessage,
  claims: Claims,
  { waitForRoomMs, signal }: Sending,
): Promise<void> {
  if (!isJobId(id)) throw noSuchJob(id);
  const { sub: subject, jti: tokenId } = claims;
  const [kind, value] = encode(message);
  const payload = canonicalJson({ subject, tokenId, signal: message.signal });
  const rest = [kind, value, costOf(value), message.writer ?? '', message.seq ?? 0, payload];
  let isChecked = false;

  async function trySending(): Promise<boolean> {
    const reply = sendReplySchema.parse(
      await context.replicated('sendInput', id, subject, tokenId, Number(isChecked), ...rest),
    );
    if (!reply) throw noSuchJob(id);
    switch (reply[0]) {
      case 'check':
        checkCovers(grantsOf(claims), storedGrantsSchema.parse(JSON.parse(reply[1])), "the job's token");
        isChecked = true;
        return trySending();
      case 'closed':
        throw new ExecfleetError(
          'input_closed',
          `job ${quote(id)} takes no such input: ${WHY_CLOSED[reply[1]]}`,
          reply[1] === 'ended' ? {} : { field: 'stdin' },
        );
      case 'gap':
        throw new ExecfleetError(
          'invalid_args',
          `seq is ${message.seq}, but this writer's message ${reply[1]} has not arrived`,
          { field: 'seq' },
        );
      case 'writers':
        throw new ExecfleetError('queue_full', `job ${quote(id)} has had as many writers as it may`, { lasting: true });
      default:
        return reply[0] === 'taken';
    }
  }

  const listening = {
    channels: [outputChannel(subject), finishedChannel(subject)],
    topics: [`room ${id}`, id],
    signal,
  };
  const deadline = performance.now() + waitForRoomMs;
  for (let isTaken = await trySending(); !isTaken; ) {
    signal?.throwIfAborted();
    if (performance.now() >= deadline)
      throw new ExecfleetError('queue_full', `job ${quote(id)} has not read its earlier input; try again later`);
    isTaken = await context.pubsub.whileListening(
      listening,
      async (wait) => (await trySending()) || wait(TRY_AGAIN_MS).then(() => false),
    );
  }
}

/** `delivered` is the cost of all the messages that the job has been given so far. */
export async function takeInput(
  { script }: StoreContext,
  { jobId, attemptId }: Attempt,
  after: number,
  delivered: number,
): Promise<TakenInput[]> {
  const entries = takeReplySchema.parse(await script('takeInput', jobId, attemptId, after, delivered));
  return entries.map(([entryId, [kind, value]]) => ({
    seq: Number.parseInt(entryId, 10),
    cost: costOf(value),
    input: decode(kind, value),
  }));
}

function costOf(value: string): number {
  return value.length + LIVE_BOUNDS.chunkOverhead;
}

function encode({ text, base64, signal, resize, read }: InputMessage): [kind: Input['kind'], value: string] {
  if (text !== undefined && Buffer.byteLength(text) > INPUT_BOUNDS.messageBytes)
    throw new ExecfleetError('invalid_args', `text must be at most ${INPUT_BOUNDS.messageBytes} bytes long`, {
      tooLarge: true,
    });
  if (text !== undefined || base64 !== undefined) return ['data', base64 ?? Buffer.from(text ?? '').toString('base64')];
  if (resize) return ['resize', `${resize.cols} ${resize.rows}`];
  if (read !== undefined) return ['read', String(read)];
  return signal === undefined ? ['end', ''] : ['signal', signal];
}

// Anyone who can write to Redis can write a message.
function decode(kind: string, value: string): Input | undefined {
  if (kind === 'data') return { kind, data: Buffer.from(value, 'base64').subarray(0, INPUT_BOUNDS.messageBytes + 2) };
  if (kind === 'end') return { kind };
  if (kind === 'read') return { kind, bytes: Number(value) || 0 };
  if (kind === 'signal') return isSignalName(value) ? { kind, signal: value } : undefined;
  const [cols, rows] = value.split(' ').map(Number);
  const size = kind === 'resize' ? terminalSizeSchema.safeParse({ cols, rows }).data : undefined;
  return size && { kind: 'resize', size };
}
