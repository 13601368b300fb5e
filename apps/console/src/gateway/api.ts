import type { FleetStatus, JobError } from '@execfleet/protocol';
import { type UseQueryResult, useQuery } from '@tanstack/react-query';
import { setSubjectToken, signedIn, signOut, subjectTokens } from '../frame/token.ts';
import { createStore } from '../store.ts';

export const POLL_MS = 2000;
const REQUEST_TIMEOUT_MS = 15_000;

/** When the gateway last gave a good answer. */
export const lastAnswerAt = createStore(0);

export class ApiError extends Error {
  readonly reason: JobError;
  readonly at = performance.now();

  constructor(reason: JobError) {
    super(reason.message);
    this.reason = reason;
  }
}

export function hasCode(error: unknown, ...codes: JobError['code'][]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.reason.code);
}

interface RequestOptions {
  method?: 'POST';
  /** As JSON. */
  body?: string;
  signal?: AbortSignal;
  /** By default, the one that is signed in. */
  token?: string | null | undefined;
}

/** Throws an `ApiError` unless the response is a success. If the gateway refuses the token, the console forgets it. */
export async function request(
  path: string,
  { token = signedIn.get().token, ...init }: RequestOptions,
): Promise<Response> {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`v1/${path}`, { ...init, headers, credentials: 'same-origin' }).catch(() => {
    throw new ApiError({ code: 'unavailable', message: 'the gateway cannot be reached' });
  });
  if (response.ok) {
    lastAnswerAt.set(performance.now());
    return response;
  }
  const body: { error?: JobError } | null = await response.json().catch(() => null);
  const reason = body?.error?.message
    ? body.error
    : { code: 'unavailable' as const, message: `the answer was ${response.status}` };
  if (reason.code === 'unauthenticated') forget(token, reason.message);
  throw new ApiError(reason);
}

function forget(token: string | null, why: string): void {
  if (token === signedIn.get().token) signOut(why);
  for (const [subject, each] of subjectTokens.get())
    if (each.token === token) setSubjectToken(subject, { whyEnded: why });
}

export async function fetchJson<Answer>(path: string, { signal, ...rest }: RequestOptions = {}): Promise<Answer> {
  const signals = [AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...(signal ? [signal] : [])];
  return (await request(path, { ...rest, signal: AbortSignal.any(signals) })).json();
}

/** Polls while the tab is visible. `every` returns the interval, or false to stop. */
export function usePolled<Answer>(
  path: string,
  every: (answer: Answer | undefined) => number | false = () => POLL_MS,
): UseQueryResult<Answer> {
  return useQuery({
    queryKey: [path],
    queryFn: ({ signal }) => fetchJson<Answer>(path, { signal }),
    refetchInterval: ({ state }) => (state.error ? POLL_MS : every(state.data)),
  });
}

export function useStatus(): UseQueryResult<FleetStatus> {
  return usePolled('status');
}
