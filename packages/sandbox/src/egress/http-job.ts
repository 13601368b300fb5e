import type { IncomingMessage } from 'node:http';
import {
  errnoOf,
  type HttpPlan,
  type HttpRequest,
  isExecfleetError,
  parseUrl,
  REDIRECT_STATUSES,
  targetOf,
} from '@execfleet/protocol';
import { type Lease, monotonicUs } from '../lease.ts';
import type { Captures } from '../output/capture.ts';
import { LEASE_EXPIRED, outcomeWithoutCommand } from '../run/outcome.ts';
import type { Run, RunOutcome } from '../sandbox.ts';
import { reasonFor } from './failures.ts';
import type { Firewall } from './firewall.ts';
import { send } from './upstream.ts';

const MAX_REDIRECTS = 10;

/** The exit codes of `curl --fail`. */
const EXIT = {
  ok: 0,
  noSuchHost: 6,
  cannotConnect: 7,
  httpError: 22,
  tooManyRedirects: 47,
  broken: 56,
  badCertificate: 60,
};

/**
 * No command is involved, so the worker makes the request itself, through the same firewall as a sandbox's requests.
 */
export async function runHttpJob(
  { request, limits }: HttpPlan,
  firewall: Firewall,
  lease: Lease,
  { stdout, stderr }: Captures,
  signal?: AbortSignal,
): Promise<Run> {
  const began = performance.now();
  const stop = watchDeadlines(limits.timeoutMs, lease, signal);
  let http: Run['http'];

  function exited(exitCode: number, complaint?: string): RunOutcome {
    if (complaint) stderr.write(Buffer.from(`${complaint}\n`));
    return { outcome: 'exited', exitCode, signal: null, error: null };
  }

  async function exchange(): Promise<RunOutcome> {
    let current = request;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await ask(firewall, current, stop.signal);
      const next = redirectFrom(current, response);
      if (next) {
        response.destroy();
        current = next;
        continue;
      }
      const status = response.statusCode ?? 0;
      const headers = Object.entries(response.headersDistinct).map(([name, values = []]) => [name, values.join(', ')]);
      http = { url: current.url, status, headers: Object.fromEntries(headers) };
      for await (const chunk of response) {
        stop.signal.throwIfAborted();
        stdout.write(chunk);
      }
      return status < 400 ? exited(EXIT.ok) : exited(EXIT.httpError, `the server answered ${status}`);
    }
    return exited(EXIT.tooManyRedirects, `more than ${MAX_REDIRECTS} redirects`);
  }

  // A look-up cannot be interrupted, so the deadline is raced and not merely signalled.
  const result = await Promise.race([stop.result, exchange()]).catch((error: unknown): RunOutcome => {
    if (!isExecfleetError(error, 'net_denied', 'unavailable'))
      return exited(exitCodeFor(error), `the request failed: ${reasonFor(error)}`);
    return outcomeWithoutCommand('failed', error.toJSON());
  });
  stop.release();
  const usage = { wallMs: Math.round(performance.now() - began), cpuMs: 0, peakMemoryBytes: 0 };
  return { ...result, http, files: {}, stdout: stdout.end(), stderr: stderr.end(), usage, isolation: null };
}

async function ask(
  firewall: Firewall,
  { method, url, headers, body }: HttpRequest,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  signal.throwIfAborted();
  const parsed = new URL(url);
  const target = targetOf(parsed);
  const route = await firewall.admit({ ...target, method });
  const framing = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
  const all = { 'user-agent': 'execfleet', accept: '*/*', ...firewall.permitted(headers ?? {}, target), ...framing };
  return send(route, {
    secure: parsed.protocol === 'https:',
    method,
    path: target.path,
    headers: all,
    body,
    signal,
  });
}

function redirectFrom(
  request: HttpRequest,
  { statusCode = 0, headers: { location } }: IncomingMessage,
): HttpRequest | undefined {
  if (!REDIRECT_STATUSES.includes(statusCode) || location === undefined) return undefined;
  const url = parseUrl(location, request.url);
  if (!url || !/^https?:$/.test(url.protocol)) return undefined;
  const becomesGet = statusCode === 303 ? request.method !== 'HEAD' : statusCode < 303 && request.method === 'POST';
  // Any header may be a credential, so none but the body's type follows to another origin.
  const follows = ([name]: [string, string]): boolean =>
    url.origin === new URL(request.url).origin || /^content-type$/i.test(name);
  const headers = Object.fromEntries(Object.entries(request.headers ?? {}).filter(follows));
  return {
    url: url.href,
    headers,
    method: becomesGet ? 'GET' : request.method,
    body: becomesGet ? undefined : request.body,
  };
}

function exitCodeFor(error: unknown): number {
  if (isExecfleetError(error, 'not_found')) return EXIT.noSuchHost;
  const errno = errnoOf(error) ?? '';
  if (/CERT|SIGNATURE/.test(errno)) return EXIT.badCertificate;
  return /^E(CONNREFUSED|HOSTUNREACH|NETUNREACH|TIMEDOUT|ADDRNOTAVAIL)$/.test(errno) ? EXIT.cannotConnect : EXIT.broken;
}

function watchDeadlines(timeoutMs: number, lease: Lease, outer: AbortSignal | undefined) {
  const controller = new AbortController();
  let end = (_: RunOutcome): void => {};
  const result = new Promise<RunOutcome>((resolve) => {
    end = resolve;
  });
  function stop(outcome: RunOutcome['outcome'], error: RunOutcome['error'] = null): void {
    end(outcomeWithoutCommand(outcome, error));
    controller.abort();
  }

  let leaseTimer: NodeJS.Timeout | undefined;
  function checkLease(): void {
    clearTimeout(leaseTimer);
    const leftMs = (lease.endsAtUs - monotonicUs()) / 1000;
    if (leftMs > 0) leaseTimer = setTimeout(checkLease, leftMs);
    else stop('worker_lost', LEASE_EXPIRED);
  }
  const cancel = (): void => stop('cancelled');
  const timer = setTimeout(stop, timeoutMs, 'timed_out');
  checkLease();
  lease.on('moved', checkLease);
  if (outer?.aborted) cancel();
  outer?.addEventListener('abort', cancel);

  function release(): void {
    clearTimeout(timer);
    clearTimeout(leaseTimer);
    lease.off('moved', checkLease);
    outer?.removeEventListener('abort', cancel);
    controller.abort();
  }
  return { signal: controller.signal, result, release };
}
