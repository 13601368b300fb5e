// Reads a request's body, no faster than the memory budget allows.
import type { IncomingMessage } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ExecfleetError, JOB_BOUNDS, jobTooLong, KIB, MIB, TRANSFER_BOUNDS, textDecoderFor } from '@execfleet/protocol';
import type { FastifyReply } from 'fastify';
import type { GatewayContext } from '../context.ts';
import { callerOf } from '../http/auth.ts';
import { closeSignal } from '../http/close-signal.ts';
import type { Share } from '../limits/budget.ts';
import { BodyScanner } from './body-scanner.ts';

/** Node may buffer this much from a connection anyway, so a body that fits in one block needs no reservation. */
export const BLOCK_BYTES = 64 * KIB;
/** Shorter than the SDK's timeout, so that the caller learns that the job was not accepted. */
const WAIT_FOR_ROOM = { ms: 10_000, msPerMib: 1000 };
const STALLED_MS = 2000;
/** For a body that is held in memory until it is whole. */
const RECEIVE_MS = 300_000;
const MAX_SCANNER_BYTES = TRANSFER_BOUNDS.bytes + JOB_BOUNDS.jsonBytes;

export interface BodyOptions {
  /** The body is a job, which may have stdin and files. */
  hasInputs?: boolean;
  /**
   * The sender is not authenticated yet and shares a budget with others. It is dropped if it stalls while they wait.
   */
  isAnonymous?: boolean;
  /** So many bytes come before the JSON. */
  prefixBytes?: number;
}

/** Reads an authenticated caller's body, which counts against the subject's budget until `use` has ended. */
export function withBody<Value>(
  context: GatewayContext,
  reply: FastifyReply,
  options: BodyOptions,
  use: (body: unknown) => Promise<Value>,
): Promise<Value> {
  const subject = callerOf(reply.request).claims.sub;
  return context.budgets.bodies.use(subject, closeSignal(reply), async (share) => {
    const scanner = await receiveBody(context, reply, share, options);
    if (scanner.isCostly) await context.schedulers.cpu.waitForTurn(subject, closeSignal(reply));
    return use(scanner.parse());
  });
}

export async function receiveBody(
  { clientTimeoutMs }: GatewayContext,
  { request }: FastifyReply,
  share: Share,
  { hasInputs = false, isAnonymous, prefixBytes = 0 }: BodyOptions = {},
): Promise<BodyScanner> {
  const limit = hasInputs ? JOB_BOUNDS.jsonWithInputsBytes : JOB_BOUNDS.jsonBytes;
  const maxBytes = Number(request.headers['content-length'] ?? limit);
  if (maxBytes > limit) throw jobTooLong(limit);

  const scanner = new BodyScanner(hasInputs);
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let received = 0;
  const began = performance.now();
  for (let isLast = false; !isLast; ) {
    const block = await readBlock(
      request.raw,
      clientTimeoutMs,
      () => isAnonymous === true && received > 0 && share.hasWaiters(),
    );
    isLast = block.length < BLOCK_BYTES;
    // Reserve for the whole body at once. Otherwise several bodies could each hold a part and deadlock waiting for the
    // rest.
    if (received === 0 && !isLast) await reserveInTime(share, Math.min(maxBytes, MAX_SCANNER_BYTES));
    received += block.length;
    if (received > limit) throw jobTooLong(limit);
    if (performance.now() - began > RECEIVE_MS)
      throw new ExecfleetError(
        'invalid_args',
        `the body came too slowly: all of it must arrive within ${RECEIVE_MS / 1000} s`,
      );
    const json = decoder ? block : block.subarray(prefixBytes);
    decoder ??= textDecoderFor(json);
    scanner.add(decode(decoder, json, isLast));
    if (!isLast) await nextTurn();
  }
  if (received >= BLOCK_BYTES) share.resize(scanner.bytes);
  return scanner;
}

/** For a body that is passed on as it comes. */
export async function* streamBody(
  { clientTimeoutMs }: GatewayContext,
  body: IncomingMessage,
): AsyncGenerator<Buffer, void> {
  for (let isLast = false; !isLast; ) {
    const block = await readBlock(body, clientTimeoutMs, () => false);
    isLast = block.length < BLOCK_BYTES;
    yield block;
  }
}

export class TooManyBodiesError extends ExecfleetError {}

export function tooManyBodies(): ExecfleetError {
  return new TooManyBodiesError(
    'queue_full',
    'the gateway is taking in too many large bodies at once; try again later',
  );
}

export async function reserveInTime(share: Share, bytes: number): Promise<void> {
  if (!(await share.reserveWithin(bytes, WAIT_FOR_ROOM.ms + (WAIT_FOR_ROOM.msPerMib * bytes) / MIB)))
    throw tooManyBodies();
}

/** Reads one full block, or the rest of the body if that is shorter. */
function readBlock(body: IncomingMessage, timeoutMs: number, isBlockingOthers: () => boolean): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    // One buffer, since a body that comes a byte at a time would take hundreds of times its size as a list of pieces.
    let block: Buffer | undefined;
    let length = 0;
    const timer = setTimeout(() => {
      const pace = `each ${BLOCK_BYTES / KIB} KiB of it must arrive within ${timeoutMs / 1000} s`;
      settle(new ExecfleetError('invalid_args', `the body came too slowly: ${pace}`));
    }, timeoutMs);
    const stall = setInterval(() => isBlockingOthers() && settle(tooManyBodies()), STALLED_MS);
    function settle(outcome: Buffer | Error): void {
      clearInterval(stall);
      clearTimeout(timer);
      body.off('readable', read).off('end', read).off('close', read);
      if (outcome instanceof Error) reject(outcome);
      else resolve(outcome);
    }
    function read(): void {
      while (length < BLOCK_BYTES && body.readableLength > 0) {
        const piece: Buffer = body.read(Math.min(body.readableLength, BLOCK_BYTES - length));
        block ??= Buffer.allocUnsafe(Math.min(BLOCK_BYTES, Number(body.headers['content-length'] ?? Infinity)));
        length += piece.copy(block, length);
      }
      if (length === BLOCK_BYTES || body.complete) settle(block?.subarray(0, length) ?? Buffer.alloc(0));
      else if (body.destroyed) settle(new ExecfleetError('invalid_args', 'the body was cut short'));
      else body.read(0);
    }
    body.on('readable', read).on('end', read).on('close', read);
    read();
  });
}

function decode(decoder: InstanceType<typeof TextDecoder>, block: Buffer, isLast: boolean): string {
  try {
    return decoder.decode(block, { stream: !isLast });
  } catch {
    throw new ExecfleetError('invalid_args', 'the body is not UTF-8');
  }
}
