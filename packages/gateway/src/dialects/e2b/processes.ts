// E2B's commands and terminals. A process outlives the stream that started it.
import {
  commandJob,
  endEventOf,
  inputSchema,
  pidOf,
  processOf,
  resizeSchema,
  selectorSchema,
  signalSchema,
  startSchema,
} from '@execfleet/dialects/e2b';
import { requireCapability } from '@execfleet/policy';
import { ExecfleetError, type InputMessage, isExecfleetError } from '@execfleet/protocol';
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { GatewayContext } from '../../context.ts';
import type { Share } from '../../limits/budget.ts';
import type { Jobs } from './jobs.ts';
import { openSessionOf } from './records.ts';
import { type Call, RpcService } from './rpc.ts';

const keepAlive = { event: { keepalive: {} } };

type Selector = z.output<typeof selectorSchema>;

interface Process {
  id: string;
  isTerminal: boolean;
}

export function addProcessRoutes(app: FastifyInstance, gateway: GatewayContext): void {
  const service = new RpcService(app, gateway, 'process.Process');

  service.stream('Start', { schema: startSchema, keepAlive }, async (request, { jobs, sandbox, user, timeoutMs }) => {
    const id = await jobs.submit({ ...commandJob(request, user, timeoutMs), session: sandbox.session }, { live: true });
    const isTerminal = request.pty !== undefined;
    return async function* (reading, share) {
      await reading.started(id);
      yield* events(reading, { id, isTerminal }, share, 0);
    };
  });

  // As in E2B, a client that joins gets what is written from then on.
  service.stream('Connect', { schema: selectorSchema, keepAlive }, async (selector, call) => {
    const process = await find(selector, call);
    return async function* (reading, reservation) {
      const { subject, signal } = reading;
      let after = 0;
      for await (const { seq } of gateway.store.output(process.id, { subject, signal, reservation, follow: false }))
        after = seq;
      yield* events(reading, process, reservation, after);
    };
  });

  service.unary('List', z.object({}), async (_, { jobs, sandbox }, share) => {
    // It shows their variables.
    requireCapability(jobs.caller.claims, 'ShellExecute', "listing a sandbox's commands");
    const { jobs: ids = [] } = await openSessionOf(gateway.store, sandbox);
    const processes: object[] = [];
    let bytes = 0;
    for await (const [id, job] of jobs.unfinished(ids)) {
      const process = processOf(id, job);
      if (!process) continue;
      processes.push(process);
      bytes += JSON.stringify(process).length;
      await share.reserve(bytes);
    }
    return { processes };
  });

  service.unary(
    'SendInput',
    inputSchema,
    ({ input: { stdin, pty }, ...selector }, call) =>
      tell(selector, call, (id) => call.jobs.write(id, Buffer.from(stdin ?? pty ?? '', 'base64'))),
    { isFlat: true },
  );
  const send = (selector: Selector, call: Call, message: InputMessage) =>
    tell(selector, call, (id) => call.jobs.send(id, message));
  service.unary('CloseStdin', selectorSchema, (request, call) => send(request, call, { end: true }));
  service.unary('Update', resizeSchema, (request, call) => send(request, call, { resize: request.pty.size }));
  service.unary('SendSignal', signalSchema, async (request, call) => {
    if (request.signal !== 'SIGKILL') return send(request, call, { signal: request.signal });
    // A program expects it to have gone from the list at once.
    return tell(request, call, (id) => call.jobs.send(id, { signal: 'SIGKILL' }).then(() => call.jobs.ended(id)));
  });
}

async function* events(jobs: Jobs, { id, isTerminal }: Process, share: Share, after: number): AsyncGenerator<object> {
  yield { event: { start: { pid: pidOf(id) } } };
  for await (const { stream, data } of jobs.output(id, share, { after }))
    if (data.length > 0) yield { event: { data: { [isTerminal ? 'pty' : stream]: data.toString('base64') } } };
  yield { event: { end: endEventOf(await jobs.result(id, share)) } };
}

async function find({ process: { pid, tag } }: Selector, { jobs, sandbox }: Call): Promise<Process> {
  const { jobs: ids = [], terminals = [] } = await openSessionOf(jobs.gateway.store, sandbox);
  let id = ids.find((each) => pidOf(each) === pid);
  if (tag !== undefined)
    for await (const [each, job] of jobs.unfinished(ids)) if (processOf(each, job)?.tag === tag) id = each;
  if (id === undefined) throw noSuchProcess({ process: { pid, tag } });
  return { id, isTerminal: terminals.includes(id) };
}

async function tell(selector: Selector, call: Call, send: (id: string) => Promise<unknown>): Promise<object> {
  await send((await find(selector, call)).id).catch((error: unknown) => {
    if (!isExecfleetError(error, 'input_closed')) throw error;
    if (error.details.field === undefined) throw noSuchProcess(selector);
    throw new ExecfleetError(
      'input_closed',
      "the command's stdin is closed; start it with stdin: true to send it input",
    );
  });
  return {};
}

function noSuchProcess({ process: { pid, tag } }: Selector): ExecfleetError {
  return new ExecfleetError('not_found', `the sandbox has no running command ${JSON.stringify(tag ?? pid)}`);
}
