import { isExecfleetError, quote } from '@execfleet/protocol';
import { type CallToolResult, McpServer, ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';
import { Calls } from './calls/calls.ts';
import type { Fleet } from './calls/enter-session.ts';
import type { Notify } from './calls/progress.ts';
import { commandTools } from './tools/commands.ts';
import { fileTools } from './tools/files.ts';
import { READ_OUTPUT, readOutput } from './tools/read-output.ts';
import { STOP_COMMAND, stopCommand } from './tools/stop-command.ts';
import { failure } from './tools/tool.ts';

export interface ServerConfig extends Fleet {
  version: string;
  warn(message: string): void;
}

const FILE_TOOLS = fileTools();

// Not through registerTool, so that bad arguments are refused in the same words and shape as anything else.
export function createServer({ version, ...config }: ServerConfig): McpServer {
  const tools = [...commandTools(config.conversation.settings), ...FILE_TOOLS];
  const calls = new Calls({ ...config, tools });
  const definitions = [...tools.map(({ definition }) => definition), READ_OUTPUT, STOP_COMMAND];
  const mcp = new McpServer({ name: 'execfleet', version }, { capabilities: { tools: {} } });
  mcp.server.setRequestHandler('tools/list', () => ({ tools: definitions }));
  mcp.server.setRequestHandler('tools/call', ({ params }, { mcpReq }) => {
    const input = params.arguments ?? {};
    if (params.name === READ_OUTPUT.name) return readOutput(config, input).catch(asFailure);
    if (params.name === STOP_COMMAND.name)
      return stopCommand(config, input).then(
        ({ result, remark }) => ({ ...calls.explain(result, undefined, remark), isError: false }),
        asFailure,
      );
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

function asFailure(error: unknown): CallToolResult {
  if (!isExecfleetError(error)) throw error;
  return failure(error.message);
}
