// git fetches with a POST, which changes nothing on a git server. Any other server might do anything with it, so it
// counts as a read only at a URL where the server itself has just said that it has a repository.
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { formatDestination, type RequestTarget } from '@execfleet/protocol';

const ADVERTISEMENT = '/info/refs?service=git-upload-pack';
const FETCH = '/git-upload-pack';
const MAX_KNOWN = 256;

/** The repositories that one job has been shown. */
export class GitFetches {
  readonly #known = new Set<string>();

  learn(target: RequestTarget, { statusCode, headers }: IncomingMessage): void {
    if (statusCode !== 200 || !target.path.endsWith(ADVERTISEMENT)) return;
    const repository = target.path.slice(0, -ADVERTISEMENT.length);
    if (/[?#;]/.test(repository) || !headers['content-type']?.startsWith('application/x-git-upload-pack-advertisement'))
      return;
    const [oldest = ''] = this.#known;
    if (this.#known.size >= MAX_KNOWN) this.#known.delete(oldest);
    this.#known.add(formatDestination(target) + repository + FETCH);
  }

  has(request: RequestTarget & { method: string }, headers: IncomingHttpHeaders): boolean {
    return (
      request.method === 'POST' &&
      headers['content-type'] === 'application/x-git-upload-pack-request' &&
      this.#known.has(formatDestination(request) + request.path)
    );
  }
}
