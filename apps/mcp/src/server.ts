import { randomUUID } from 'node:crypto';
import { isJwt, readUnverifiedClaims } from '@execfleet/policy/tokens';
import { type Claims, isExecfleetError, messageOf, quote, type Result } from '@execfleet/protocol';
import type { Client, JobHandle } from '@execfleet/sdk';
import { refusalResult } from '@execfleet/sdk/internal';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import {
  CallToolRequestSchema,
  type CallToolResult,
  ErrorCode,
  ListToolsRequestSchema,
  McpError,
} from '@modelcontextprotocol/sdk/types.js';
import { adviceOn } from './advice.ts';
import { answerWith } from './answer.ts';
import { cancelIfNoWorker, NO_WORKER } from './no-worker.ts';
import { type Notify, reportOutput } from './progress.ts';
import { type Call, type WorkspaceTool, workspaceTools } from './tools.ts';

/** Clients give a server two seconds after closing its stdin, and two more after SIGTERM. */
const PARTING_MS = 2500;

export interface McpConfig {
  client: Client;
  /** The client's own, to tell a model what it allows. */
  token: string;
  /** Without one, the connection gets a workspace of its own, which is deleted at the end. */
  workspace?: string;
  version: string;
  stopping: AbortSignal;
  warn(message: string): void;
}

/** Serves on stdin and stdout until the client leaves. Calls that are under way then are cancelled. */
export async function serveMcp({ client, token, workspace: name, version, stopping, warn }: McpConfig): Promise<void> {
  const workspace = client.workspace(name ?? `mcp-${randomUUID()}`);
  const claims: Claims | undefined = isJwt(token) ? readUnverifiedClaims(token) : undefined;
  const tools = workspaceTools();
  let submitted = 0;

  async function callTool(
    tool: WorkspaceTool,
    input: unknown,
    signal: AbortSignal,
    notify?: Notify,
  ): Promise<CallToolResult> {
    let call: Call | undefined;
    let job: JobHandle | undefined;
    let result: Result;
    const ended = new AbortController();
    try {
      call = tool.prepare(input);
      submitted++;
      job = await workspace.submit(call.job, { signal, live: notify && !call.describe });
      // The result has the output too, so a stream that fails must not fail the call.
      const reporting = notify && reportOutput(job.output({ signal }), notify).catch(() => {});
      const givingUp = cancelIfNoWorker(client, job, ended.signal);
      result = await job.result().finally(() => ended.abort());
      await reporting;
      if (result.outcome === 'cancelled' && (await givingUp)) return answerWith(result, call, NO_WORKER);
    } catch (error) {
      // A cancelled call gets no answer.
      if (job && signal.aborted) warn(`job ${job.id} may still be running: ${messageOf(error)}`);
      if (!isExecfleetError(error)) throw error;
      if (job || error.code === 'unavailable' || error.code === 'not_found') return unknownEnding(error.message, job);
      if (call) submitted--;
      result = refusalResult(error, undefined);
    }
    return answerWith(result, call, adviceOn(result, tools, claims));
  }

  // Not through registerTool, so that bad arguments are refused in the same words and shape as anything else.
  const { server } = new McpServer({ name: 'execfleet', version }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: tools.map(({ definition }) => definition) }));
  server.setRequestHandler(CallToolRequestSchema, ({ params }, { signal, sendNotification }) => {
    const tool = tools.find(({ definition }) => definition.name === params.name);
    if (!tool) {
      const names = tools.map(({ definition }) => definition.name).join(', ');
      throw new McpError(ErrorCode.InvalidParams, `there is no tool ${quote(params.name)}, only ${names}`);
    }
    const progressToken = params._meta?.progressToken;
    const notify: Notify | undefined =
      progressToken === undefined
        ? undefined
        : (update) => sendNotification({ method: 'notifications/progress', params: { progressToken, ...update } });
    return callTool(tool, params.arguments ?? {}, signal, notify);
  });
  server.onerror = (error) => warn(`mcp: ${messageOf(error).slice(0, 200)}`);

  await new Promise<void>((resolve, reject) => {
    server.onclose = resolve;
    const close = (): void => void server.close();
    process.stdin.once('end', close);
    stopping.addEventListener('abort', close);
    server.connect(new StdioServerTransport()).then(() => stopping.aborted && close(), reject);
  });
  process.stdin.destroy();

  if (name !== undefined || submitted === 0) return;
  try {
    const job = await workspace.submit({ operation: { kind: 'delete' } });
    const signal = AbortSignal.timeout(PARTING_MS);
    // If that takes longer, the job goes on without this process.
    const result = await job
      .result({ signal })
      .catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error)));
    if (result?.error) throw new Error(result.error.message);
  } catch (error) {
    warn(`the workspace ${workspace.name} is left to expire: ${messageOf(error)}`);
  }
}

/** With no result, since the fleet may yet give one. */
function unknownEnding(reason: string, job: JobHandle | undefined): CallToolResult {
  const doubt = job ? `Job ${job.id} may have run, or may yet.` : 'The call may or may not have been queued.';
  return { isError: true, content: [{ type: 'text', text: `the fleet gave no answer: ${reason}\n${doubt}` }] };
}
