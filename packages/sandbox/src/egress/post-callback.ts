import { type EgressRules, isExecfleetError, targetOf } from '@execfleet/protocol';
import { withDeadline } from '@execfleet/runtime';
import { reasonFor } from './failures.ts';
import { Firewall, type FirewallOptions, type Resolver, systemResolver } from './firewall.ts';
import { send } from './upstream.ts';

export interface CallbackRequest {
  url: string;
  method: 'POST' | 'PUT';
  headers: Record<string, string>;
  body: string;
}

const lookups = new Map<string, Promise<string[]>>();

// A look-up holds one of Node's few threads until it ends, so a name server that hangs must not get one for each request.
const sharedResolver: Resolver = (name) => {
  const lookup = lookups.get(name) ?? systemResolver(name).finally(() => lookups.delete(name));
  lookups.set(name, lookup);
  return lookup;
};

/**
 * Makes one request, to an address that the rules allow. It follows no redirect and reads no body. Throws `net_denied`,
 * or else an error that says what went wrong.
 */
export async function postCallback(
  rules: EgressRules,
  { url, method, headers, body }: CallbackRequest,
  timeoutMs: number,
  { resolver = sharedResolver, upstreamProxy }: FirewallOptions = {},
): Promise<{ status: number; retryAfter: string | undefined }> {
  const [parsed, done] = [new URL(url), new AbortController()];
  const target = targetOf(parsed);
  async function exchange() {
    // The caller audits the attempt.
    const route = await new Firewall(rules, async () => {}, { resolver, upstreamProxy }).admit({ ...target, method });
    const response = await send(route, {
      ...{ secure: parsed.protocol === 'https:', method, path: target.path },
      headers: { 'user-agent': 'execfleet', 'content-length': Buffer.byteLength(body), ...headers },
      body,
      signal: done.signal,
    });
    return { status: response.statusCode ?? 0, retryAfter: response.headers['retry-after'] };
  }
  try {
    return await withDeadline(exchange(), timeoutMs);
  } catch (error) {
    throw isExecfleetError(error) ? error : new Error(`the request failed: ${reasonFor(error)}`);
  } finally {
    done.abort();
  }
}
