// E2B's calls on files and directories. As there, they have all the rights of the sandbox, whichever user is named.

import { posix } from 'node:path';
import {
  absolutePath,
  alreadyExists,
  entryInfoOf,
  jobPath,
  moveJob,
  moveSchema,
  pathSchema,
} from '@execfleet/dialects/e2b';
import { type DirectoryEntry, ExecfleetError, isExecfleetError, quote } from '@execfleet/protocol';
import type { FastifyInstance } from 'fastify';
import type { GatewayContext } from '../../context.ts';
import type { Share } from '../../limits/budget.ts';
import { unlessMissing } from './jobs.ts';
import { type Call, RpcService } from './rpc.ts';
import { write } from './upload.ts';
import { addWatchMethods } from './watch.ts';

export function addFilesystemRoutes(app: FastifyInstance, gateway: GatewayContext): void {
  const service = new RpcService(app, gateway, 'filesystem.Filesystem');
  addWatchMethods(service);

  service.unary('Stat', pathSchema, ({ path }, call, share) => describe(call, absolutePath(path, call.user), share));

  service.unary('ListDir', pathSchema, async ({ path: given, depth }, call, share) => {
    const path = absolutePath(given, call.user);
    const [top, ...entries] = await stat(call, path, share, depth || 1);
    const sorted = entries.sort((one, other) => (one.path < other.path ? -1 : 1));
    return { entries: sorted.map((each) => entryInfoOf(each, posix.join(path, posix.relative(top.path, each.path)))) };
  });

  service.unary('MakeDir', pathSchema, async ({ path: given }, call, share) => {
    const path = absolutePath(given, call.user);
    const [found] = (await stat(call, path, share).catch(unlessMissing)) ?? [];
    if (found && (found.targetType ?? found.type) === 'directory') throw alreadyExists(`${quote(path)} exists already`);
    if (found) throw new ExecfleetError('not_a_directory', `${quote(path)} exists, and is no directory`);
    await write(call, { directories: [jobPath(path)] }, share);
    return describe(call, path, share);
  });

  service.unary('Move', moveSchema, async ({ source, destination }, call, share) => {
    const [from, to] = [absolutePath(source, call.user), absolutePath(destination, call.user)];
    await stat(call, from, share);
    if (from !== to) await call.jobs.run({ ...moveJob(from, to), session: call.sandbox.session }, share);
    return describe(call, to, share);
  });

  service.unary('Remove', pathSchema, async ({ path }, { jobs, sandbox, user }, share) => {
    const operation = { kind: 'remove', path: jobPath(absolutePath(path, user)) } as const;
    await jobs.run({ session: sandbox.session, operation, limits: { timeoutMs: 'max' } }, share).catch(unlessMissing);
    return {};
  });
}

async function describe(call: Call, path: string, share: Share): Promise<object> {
  const [entry] = await stat(call, path, share).catch((error: unknown) =>
    Promise.reject(isExecfleetError(error, 'not_a_directory') ? new ExecfleetError('not_found', error.message) : error),
  );
  return { entry: entryInfoOf(entry, path) };
}

async function stat(
  { jobs, sandbox }: Call,
  path: string,
  share: Share,
  depth = 0,
): Promise<[DirectoryEntry, ...DirectoryEntry[]]> {
  const operation = { kind: 'stat', path: jobPath(path), depth } as const;
  const { entries: [first, ...rest] = [] } = await jobs.run({ session: sandbox.session, operation }, share);
  if (!first) throw new ExecfleetError('unavailable', `the worker did not describe ${quote(path)}`);
  return [first, ...rest];
}
