import { randomUUID } from 'node:crypto';
import { isJwt, readUnverifiedClaims } from '@execfleet/policy/tokens';
import { type Claims, messageOf, quote } from '@execfleet/protocol';
import type { Client } from '@execfleet/sdk';
import { McpServer, ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { Calls } from './calls.ts';
import type { Notify } from './progress.ts';
import { READ_OUTPUT, readOutput } from './read-output.ts';
import { type CommandSettings, type WorkspaceTool, workspaceTools } from './tools.ts';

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
  const tools = workspaceTools(commands);
  const calls = new Calls({ client, workspace, tools, claims, warn });

  await new Promise<void>((resolve) => {
    const transport = new StdioServerTransport();
    // The client's first message chooses the protocol's revision.
    const { close } = serveStdio(() => serverFor(tools, calls, version), {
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

  if (name !== undefined || !calls.mayHaveSubmitted) return;
  try {
    const job = await workspace.submit({ operation: { kind: 'delete' } });
    const signal = AbortSignal.timeout(SHUTDOWN_MS);
    // If that takes longer, the job goes on without this process.
    const result = await job
      .result({ signal })
      .catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error)));
    if (result?.error) throw new Error(result.error.message);
  } catch (error) {
    warn(`the workspace ${workspace.name} is left to expire: ${messageOf(error)}`);
  }
}

// Not through registerTool, so that bad arguments are refused in the same words and shape as anything else.
function serverFor(tools: WorkspaceTool[], calls: Calls, version: string): McpServer {
  const definitions = [...tools.map(({ definition }) => definition), READ_OUTPUT];
  const mcp = new McpServer({ name: 'execfleet', version }, { capabilities: { tools: {} } });
  mcp.server.setRequestHandler('tools/list', () => ({ tools: definitions }));
  mcp.server.setRequestHandler('tools/call', ({ params }, { mcpReq }) => {
    const input = params.arguments ?? {};
    if (params.name === READ_OUTPUT.name) return readOutput(input, (id) => calls.resultOf(id));
    const tool = tools.find(({ definition }) => definition.name === params.name);
    if (!tool) {
      const names = definitions.map(({ name }) => name).join(', ');
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `there is no tool ${quote(params.name)}, only ${names}`);
    }
    const progressToken = mcpReq._meta?.progressToken;
    let progress = 0;
    const notify: Notify | undefined =
      progressToken === undefined
        ? undefined
        : (message) =>
            mcpReq.notify({
              method: 'notifications/progress',
              params: { progressToken, progress: ++progress, message },
            });
    return calls.answer(tool, input, mcpReq.signal, notify);
  });
  return mcp;
}
