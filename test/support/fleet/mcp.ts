import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished } from 'vitest';
import { temporaryDirectory } from '../host/temporary.ts';
import { BIN } from './cli.ts';

export const NEWEST_REVISION = '2026-07-28';

export function mcpCommand(env: Record<string, string>, ...args: string[]) {
  return { command: process.execPath, args: [BIN, 'mcp', ...args], cwd: temporaryDirectory(), env, stderr: 'ignore' };
}

/** With its own class, the client would start a second server just to ask for its revisions. */
class OneProcessTransport extends StdioClientTransport {}

/** The official client at the newest revision, on `execfleet mcp`. */
export function mcpClient(env: Record<string, string>, ...args: string[]) {
  return clientOn(new OneProcessTransport(mcpCommand(env, ...args)));
}

/** The same, on a gateway. */
export function mcpOverHttp(url: string, token: string, query = '') {
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  return clientOn(new StreamableHTTPClientTransport(new URL(`/mcp${query}`, url), { requestInit }));
}

async function clientOn(transport) {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: { pin: NEWEST_REVISION } } });
  await client.connect(transport);
  onTestFinished(() => client.close());
  // From here on, the client checks each answer against its tool's schema.
  const { tools } = await client.listTools();
  async function call(name: string, input: object, options = {}) {
    const answer = await client.callTool({ name, arguments: input }, options);
    const [text, ...images] = answer.content;
    expect(JSON.stringify({ ...answer, content: [text] }).length).toBeLessThan(50_000);
    return { text: text.text, images, result: answer.structuredContent, isError: answer.isError };
  }
  return { client, transport, tools, call };
}
