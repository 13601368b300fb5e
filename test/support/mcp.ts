import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { onTestFinished } from 'vitest';
import { BIN } from './cli.ts';
import { temporaryDirectory } from './temporary.ts';

/** The official client, on `execfleet mcp`. */
export async function mcpClient(env: Record<string, string>, ...args: string[]) {
  const client = new Client({ name: 'test', version: '1' });
  const command = { command: process.execPath, args: [BIN, 'mcp', ...args], cwd: temporaryDirectory() };
  const transport = new StdioClientTransport({ ...command, env, stderr: 'ignore' });
  await client.connect(transport);
  onTestFinished(() => client.close());
  // From here on, the client checks each answer against its tool's schema.
  const { tools } = await client.listTools();
  async function call(name: string, input: object, options = {}) {
    const { content, structuredContent, isError } = await client.callTool(
      { name, arguments: input },
      undefined,
      options,
    );
    return { text: content[0].text, result: structuredContent, isError };
  }
  return { client, transport, tools, call };
}
