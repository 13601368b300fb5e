// Serves a sandbox's ports as PORT-ID.DOMAIN. What a sandbox serves is nobody's to trust, so this listener has none of the
// gateway's routes, and the gateway has none of these hosts. Each request is a job in the sandbox's session.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { sandboxStatusOf } from '@execfleet/dialects/e2b';
import { ExecfleetError, messageOf } from '@execfleet/protocol';
import type { Defer } from '@execfleet/runtime';
import { clientOnStore } from '@execfleet/sdk/in-process';
import type { Logger } from 'pino';
import type { GatewayContext } from '../../context.ts';
import { type Caller, callerWith } from '../../http/auth.ts';
import { closeSignal } from '../../http/close-signal.ts';
import { reportedErrorOf } from '../../http/error-handler.ts';
import { relay } from '../../http/relay.ts';
import { createApp, type Endpoint, listen } from '../../http/server.ts';
import { dropSlowClients } from '../../http/slow-clients.ts';
import { routeUpgrades } from '../../http/upgrades.ts';
import { Budget } from '../../limits/budget.ts';
import { TOKEN_HEADERS, tokenIn } from './access.ts';
import { Jobs } from './jobs.ts';
import { awake } from './lifecycle.ts';
import { findRecord, type SandboxRecord, sandboxGone } from './records.ts';

const WHO = "the listener for sandboxes' ports";

/** A sandbox's limit leaves room in its session for its commands. A subject gets about a fifth of them all. */
const CONNECTIONS = { all: 1024, perSubjectFraction: 1 / 4, perSandbox: 64 };
const WAIT_FOR_ROOM_MS = 30_000;

/** Resolves to the domain as clients are told it. */
export async function servePorts(
  gateway: GatewayContext,
  endpoint: Endpoint & { log: Logger },
  domain: string,
  defer: Defer,
): Promise<string> {
  const { log } = endpoint;
  const name = withoutPort(domain);
  const bySubject = new Budget(CONNECTIONS.all, CONNECTIONS.perSubjectFraction);
  const bySandbox = new Budget(CONNECTIONS.all ** 2, CONNECTIONS.perSandbox / CONNECTIONS.all ** 2);

  async function serve(request: IncomingMessage, response: ServerResponse, closed: AbortSignal): Promise<void> {
    const { [TOKEN_HEADERS.traffic]: _, ...headers } = request.headers;
    const [, port, id = '', rest] = /^(\d{1,5})-(\w+)\.(.*)$/.exec(withoutPort(headers.host ?? '').toLowerCase()) ?? [];
    if (rest !== name) throw new ExecfleetError('not_found', `${WHO} answers only to PORT-ID.${name}`);
    const found = await findRecord(gateway.store, id);
    if (!found) throw sandboxGone(id);
    const caller = await visitorOf(gateway, request, found);
    const { session, settings } = await awake(new Jobs(gateway, caller, closed), found);
    if (settings.maskRequestHost) {
      headers['x-forwarded-host'] = headers.host;
      headers.host = settings.maskRequestHost.replaceAll(/\$\{PORT\}/g, port ?? '');
    }
    const connect = () =>
      clientOnStore(gateway.store, caller.token, caller.claims).session(session).connect(Number(port));
    await withPlace(bySandbox, id, closed, () =>
      withPlace(bySubject, found.subject, closed, () =>
        relay({ request, headers, response }, connect, closed).catch((error: unknown) =>
          Promise.reject(sandboxGone(id, `did not answer on port ${port}: ${messageOf(error)}`)),
        ),
      ),
    );
  }

  // The router would refuse some paths, which are for the sandbox's server to judge.
  const app = createApp(WHO, endpoint, log, { rewriteUrl: () => '/' });
  dropSlowClients(app, gateway.clientTimeoutMs);
  app.addHook('onRequest', async (request, reply) => {
    request.raw.url = request.originalUrl;
    const [response, closed] = [reply.hijack().raw, closeSignal(reply)];
    await serve(request.raw, response, closed).catch((thrown: unknown) => {
      if (response.headersSent || response.destroyed || closed.aborted) return void response.destroy();
      const error = reportedErrorOf(thrown, log);
      const status = error.code === 'unauthenticated' ? 403 : sandboxStatusOf(error);
      const headers = { 'content-type': 'application/json', 'x-content-type-options': 'nosniff', connection: 'close' };
      response.writeHead(status, headers).end(JSON.stringify({ code: status, message: error.message }));
    });
  });
  routeUpgrades(app);
  const { port } = new URL(await listen(app, WHO, endpoint, '--e2b-port'));
  defer(() => app.close());
  // Nothing can stand between a client and its own loopback, so it needs this very port.
  return /(^|\.)localhost$/.test(domain) && port ? `${domain}:${port}` : domain;
}

function withoutPort(host: string): string {
  return host.replace(/:\d*$/, '');
}

/** A visitor of a public port connects by the token that opened the session, which is gone once that has ended. */
async function visitorOf(
  gateway: GatewayContext,
  { headers }: IncomingMessage,
  record: SandboxRecord,
): Promise<Caller> {
  if (!record.settings.allowPublicTraffic || headers[TOKEN_HEADERS.traffic] !== undefined)
    return callerWith(gateway, await tokenIn(headers, record, 'traffic'));
  const token = (await gateway.store.load(record.session))?.token;
  if (!token) throw sandboxGone(record.id, 'is not running');
  return callerWith(gateway, token);
}

function withPlace(budget: Budget, owner: string, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  return budget.use(owner, signal, async (place) => {
    if (await place.reserveWithin(1, WAIT_FOR_ROOM_MS)) return work();
    throw new ExecfleetError('queue_full', 'the sandbox has too many connections open; try again later');
  });
}
