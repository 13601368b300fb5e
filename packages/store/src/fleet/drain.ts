// An operator asks a node's worker to move its workspaces away, and the worker reports how far it has come.
import {
  canonicalJson,
  type DrainStatus,
  drainStatusSchema,
  ExecfleetError,
  noBlobStore,
  quote,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema } from '../delivery/enqueue.ts';

const replySchema = z.union([
  z.tuple([z.literal('ok'), z.string(), z.string()]),
  z.tuple([z.enum(['absent', 'no_store'])]),
]);

/** The first call with a `request` starts the drain, or has failed workspaces tried again. Later ones only read. */
export async function drainNode(
  { script }: StoreContext,
  node: string,
  request: string,
  by: string | null,
): Promise<DrainStatus> {
  const reply = replySchema.parse(await script('drainNode', node, `drain-${request}`, canonicalJson({ node, by })));
  if (reply[0] === 'no_store') throw noBlobStore(`the worker of the node ${quote(node)}`);
  if (reply[0] !== 'ok') {
    const message = `no worker holds the node ${quote(node)}, or it has stopped while it drained; \`execfleet status\` lists the workers`;
    throw new ExecfleetError('not_found', message);
  }
  const report = reply[1] ? JSON.parse(reply[1]) : undefined;
  // A report from before the latest request says nothing about what has been asked since.
  const isCurrent = report?.request === reply[2];
  return drainStatusSchema.parse({
    moved: 0,
    remaining: 0,
    failed: [],
    ...report,
    node,
    done: isCurrent && report.done,
  });
}

/** The id of the latest request to this worker, if there is one. */
export async function drainRequest(
  { call, prefix }: StoreContext,
  node: string,
  worker: string,
): Promise<string | undefined> {
  const [asked, request] = await call((client) => client.hmget(`${prefix}node:drain:${node}`, 'worker', 'request'));
  return (asked === worker && request) || undefined;
}

/** Lets other nodes make the workspaces that this one was to make, and has not. */
export async function forgetUnmadeWorkspaces({ script, enqueue }: StoreContext, node: string): Promise<void> {
  await enqueue(releasedSchema.parse(await script('forgetUnmadeWorkspaces', node)));
}

export async function reportDrain(
  { call, prefix }: StoreContext,
  report: DrainStatus & { request: string },
): Promise<void> {
  await call((client) => client.hset(`${prefix}node:drain:${report.node}`, 'report', JSON.stringify(report)));
}
