// The log's side of c2sp.org/tlog-witness. Nothing that a witness answers is trusted.
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import {
  type Archive,
  findCosignature,
  formatAddCheckpoint,
  MAX_MESSAGE_BYTES,
  parseNote,
  readUnverifiedCheckpoint,
  type Witness,
} from '@execfleet/audit';
import { formatBytes, printable } from '@execfleet/protocol';
import { getStreamAsBuffer, MaxBufferError } from 'get-stream';

const ANSWER_TIMEOUT_MS = 10_000;
const QUOTED_CHARACTERS = 200;
const SIGNATURE = /^— (\S+) [A-Za-z\d+/=]+$/;

/** The witness says that it has seen another history of this log. */
export class ConflictError extends Error {}

export class WitnessClient {
  readonly #witness: Witness;
  readonly #archive: Archive;
  readonly #url: URL;
  /** The size at which the witness has the log. It corrects a wrong guess. */
  #size = 0;

  constructor(witness: Witness, prefix: string, archive: Archive) {
    this.#witness = witness;
    this.#archive = archive;
    this.#url = new URL(`${prefix.replace(/\/+$/, '')}/add-checkpoint`);
  }

  /** Resolves to the witness's signature line for the checkpoint, once that has been verified. */
  async cosign(note: string, signal: AbortSignal): Promise<string> {
    const { size } = readUnverifiedCheckpoint(note);
    for (let isRetry = false; ; isRetry = true) {
      const oldSize = this.#size;
      const proof = await this.#archive.consistency(oldSize, size);
      const { status, text } = await post(this.#url, formatAddCheckpoint({ oldSize, proof, note }), signal);
      if (status === 200) {
        const line = this.#cosignatureIn(text, note);
        this.#size = size;
        return line;
      }
      const theirs = status === 409 && /^\d{1,15}\n?$/.test(text) ? Number(text) : undefined;
      const answered = `it answered ${status}: ${printable(text.trim().slice(0, QUOTED_CHARACTERS))}`;
      // Earlier versions of the protocol answer 409 to a second root for the same size.
      if (status === 422 || (status === 409 && (theirs ?? oldSize) === oldSize)) throw new ConflictError(answered);
      if (theirs === undefined) throw new Error(answered);
      if (theirs > size) throw await this.#aheadOfUs(theirs);
      this.#size = theirs;
      if (isRetry) throw new Error('it keeps changing the size at which it has this log');
    }
  }

  /** Anyone can pass a witness a later checkpoint of this same log, and that is no conflict. */
  async #aheadOfUs(theirs: number): Promise<Error> {
    const { size } = readUnverifiedCheckpoint(await this.#archive.checkpoint());
    if (theirs <= size) return new Error('it has already been given a later checkpoint');
    return new ConflictError(`it has cosigned ${theirs} events of this log, which has only ${size}`);
  }

  #cosignatureIn(answer: string, note: string): string {
    const own = answer.split('\n').filter((line) => SIGNATURE.exec(line)?.[1] === this.#witness.name);
    const found = findCosignature(parseNote(note + own.map((line) => `${line}\n`).join('')), this.#witness);
    if (found) return found.line;
    throw new Error('its answer has no cosignature by the key that is listed for it');
  }
}

async function post(
  url: URL,
  body: string,
  signal: AbortSignal,
): Promise<{ status: number | undefined; text: string }> {
  const headers = { 'content-type': 'text/plain; charset=utf-8' };
  const request = (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, { method: 'POST', headers, signal });
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    request.destroy();
  }, ANSWER_TIMEOUT_MS);
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      // After an answer that switches protocols, Node only closes the request.
      request
        .on('response', resolve)
        .on('error', reject)
        .on('close', () => reject(new Error('it hung up')));
      request.end(body);
    });
    const answer = await getStreamAsBuffer(response, { maxBuffer: MAX_MESSAGE_BYTES });
    return { status: response.statusCode, text: answer.toString() };
  } catch (error) {
    request.destroy();
    if (isLate) throw new Error(`it did not answer within ${ANSWER_TIMEOUT_MS / 1000} s`);
    throw error instanceof MaxBufferError
      ? new Error(`its answer is larger than ${formatBytes(MAX_MESSAGE_BYTES)}`)
      : error;
  } finally {
    clearTimeout(timer);
  }
}
