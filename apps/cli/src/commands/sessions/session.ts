import {
  count,
  duration,
  ExecfleetError,
  formatDestination,
  PORT_RANGE,
  parseOrThrow,
  SESSION_TIME_RANGE,
  sessionLost,
} from '@execfleet/protocol';
import type { Session, SessionRequest, SessionStatus } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { type EnvironmentFlags, environmentFrom } from '../../flags/environment-flags.ts';
import { type ImageFlags, splitImageFlags } from '../../flags/image-flags.ts';
import { type LimitFlags, limitsFrom } from '../../flags/limit-flags.ts';
import { type QueueingFlags, queueingFrom } from '../../flags/queueing-flags.ts';
import { settingsFrom } from '../../flags/settings.ts';
import { printJson, printLine, printLines, printMessage } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withAnyFleet, withClient, withNoWorkerHint } from '../../process/with-fleet.ts';

const HINT_AFTER_MS = 3000;

interface TimeFlags {
  idle?: string;
  lifetime?: string;
}

interface OpenFlags extends SettingOverrides, TimeFlags, EnvironmentFlags, ImageFlags, LimitFlags, QueueingFlags {
  workspace?: string;
  restoreLost?: boolean;
}

export async function open(given: OpenFlags): Promise<void> {
  const [inImage, flags] = splitImageFlags(given);
  const { requires, expiresInMs } = queueingFrom(flags);
  const request: SessionRequest = {
    ...{ workspace: flags.workspace, restoreLost: flags.restoreLost, limits: limitsFrom(flags), requires, expiresInMs },
    ...inImage,
    ...environmentFrom(flags),
    ...(flags.lifetime === 'max' ? { ...timesFrom({ idle: flags.idle }), lifetimeMs: 'max' } : timesFrom(flags)),
  };
  const signal = interruptSignal();
  const hint = setTimeout(
    printMessage,
    HINT_AFTER_MS,
    'waiting for a worker with room for the session, and for its workspace to be free',
  );
  const { id } = await withAnyFleet(
    flags,
    (client) => withNoWorkerHint(client, client.openSession(request, { signal })),
    {
      needsPersistentFleet: true,
    },
  ).finally(() => clearTimeout(hint));
  await printLine(id);
}

export async function list(flags: SettingOverrides & { json?: boolean }): Promise<void> {
  const sessions = await withClient(settingsFrom(flags), (client) => client.sessions());
  await printLines(
    sessions.map((each) => (flags.json ? JSON.stringify(each) : describe(each))),
    !flags.json,
  );
}

export function extend(id: string, flags: SettingOverrides & TimeFlags): Promise<void> {
  if ((flags.idle ?? flags.lifetime) === undefined)
    throw new ExecfleetError('invalid_args', 'give --idle, --lifetime or both');
  return withSession(id, flags, (session, signal) => session.extend(timesFrom(flags), { signal }));
}

export async function close(id: string, flags: SettingOverrides): Promise<void> {
  await printJson(await withSession(id, flags, (session, signal) => session.close({ signal })));
}

export function forward(id: string, ports: string, flags: SettingOverrides & { bind?: string }): Promise<void> {
  const [first, second = first] = ports.split(/:(.*)/);
  const localPort = parseOrThrow(count(PORT_RANGE), first, 'the port');
  const port = parseOrThrow(count({ ...PORT_RANGE, min: 1 }), second, 'the port');
  return withSession(id, flags, async (session, signal) => {
    const onError = ({ message }: Error): void => printMessage(message);
    const forwarding = await session.forward(port, { localPort, localHost: flags.bind, onError });
    try {
      await printLine(formatDestination(forwarding));
      await session.result({ signal });
      throw sessionLost(session.id);
    } finally {
      await forwarding.close();
    }
  });
}

function withSession<Value>(
  id: string,
  flags: SettingOverrides,
  use: (session: Session, signal: AbortSignal) => Promise<Value>,
): Promise<Value> {
  const signal = interruptSignal();
  return withClient(settingsFrom(flags), (client) => use(client.session(id.trim()), signal));
}

// On a command line a bare time is in seconds.
function timesFrom({ idle, lifetime }: TimeFlags): Pick<SessionRequest, 'idleMs' | 'lifetimeMs'> {
  const schema = duration(SESSION_TIME_RANGE, 's').optional();
  return { idleMs: parseOrThrow(schema, idle, '--idle'), lifetimeMs: parseOrThrow(schema, lifetime, '--lifetime') };
}

function describe({ id, state, expiresAt = '-', jobs = [], image, workspace }: SessionStatus): string {
  const more = [image && `image ${image}`, workspace && `workspace ${workspace}`].filter(Boolean);
  return [id, state.padEnd(7), expiresAt, `${jobs.length} ${jobs.length === 1 ? 'job' : 'jobs'}`, ...more].join('  ');
}
