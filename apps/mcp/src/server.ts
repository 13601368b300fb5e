import { randomUUID } from 'node:crypto';
import { type CommandSettings, Conversation, createServer } from '@execfleet/mcp-tools';
import { isJwt, readUnverifiedClaims } from '@execfleet/policy/tokens';
import { type Claims, messageOf } from '@execfleet/protocol';
import type { Client } from '@execfleet/sdk';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';

/** Clients give a server two seconds after closing its stdin, and two more after SIGTERM. */
const SHUTDOWN_MS = 2500;

export interface McpConfig {
  client: Client;
  /** The client's own, to tell a model what it allows. */
  token: string;
  /** Without one, the connection gets a workspace of its own, which is deleted at the end. */
  workspace?: string;
  commands?: CommandSettings;
  version: string;
  stopping: AbortSignal;
  warn(message: string): void;
}

/** Serves on stdin and stdout until the client leaves. Calls that are under way then are cancelled. */
export async function serveMcp(config: McpConfig): Promise<void> {
  const { client, token, workspace: name, commands, version, stopping, warn } = config;
  const workspace = client.workspace(name ?? `mcp-${randomUUID()}`);
  const claims: Claims | undefined = isJwt(token) ? readUnverifiedClaims(token) : undefined;
  const conversation = new Conversation(workspace.name, commands);

  await new Promise<void>((resolve) => {
    const transport = new StdioServerTransport();
    // The client's first message chooses the protocol's revision.
    const { close } = serveStdio(() => createServer({ client, claims, conversation, version, warn }), {
      transport,
      onerror: (error) => warn(`mcp: ${messageOf(error).slice(0, 200)}`),
    });
    // serveStdio has no other way to tell that the connection has ended.
    const { onclose } = transport;
    transport.onclose = () => {
      onclose?.();
      resolve();
    };
    if (stopping.aborted) void close();
    stopping.addEventListener('abort', close);
  });
  process.stdin.destroy();

  const signal = AbortSignal.timeout(SHUTDOWN_MS);
  const { session } = conversation;
  if (session?.isOwn) {
    // The request is stored before the wait begins, and the session ends even if this process has gone by then.
    const closing = client.session(session.id).close({ signal });
    closing.catch(
      (error: unknown) =>
        signal.aborted || warn(`the session ${session.id} is left to end when idle: ${messageOf(error)}`),
    );
    if (name !== undefined) await closing.catch(() => {});
  }
  if (name !== undefined || conversation.submitted === 0) return;
  try {
    const job = await workspace.submit({ operation: { kind: 'delete' } });
    // If that takes longer, the job goes on without this process.
    const result = await job
      .result({ signal })
      .catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error)));
    if (result?.error) throw new Error(result.error.message);
  } catch (error) {
    warn(`the workspace ${workspace.name} is left to expire: ${messageOf(error)}`);
  }
}
