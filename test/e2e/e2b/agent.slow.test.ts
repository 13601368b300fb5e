import { expect, test } from 'vitest';
import { e2bFleet } from '../../support/fleet/e2b.ts';

// Tracing would send each run to OpenAI.
process.env.OPENAI_AGENTS_DISABLE_TRACING = '1';
const { Runner } = await import('@openai/agents');
const { Manifest, SandboxAgent } = await import('@openai/agents/sandbox');
const { assistantMessage, functionCall, ScriptedModel } = await import('@openai/agents/testing');
const { E2BSandboxClient } = await import('@openai/agents-extensions/sandbox/e2b');

test("the OpenAI Agents SDK's own E2B adapter runs a turn", async () => {
  const fleet = await e2bFleet();
  const model = new ScriptedModel([
    [functionCall('exec_command', { cmd: 'tr a-z A-Z < task.txt > done.txt' }, { callId: 'write' })],
    [functionCall('exec_command', { cmd: 'test -t 1 && cat done.txt', tty: true }, { callId: 'read' })],
    [assistantMessage('finished')],
  ]);
  const defaultManifest = new Manifest({ entries: { 'task.txt': { type: 'file', content: 'shout this\n' } } });
  const agent = new SandboxAgent({ name: 'worker', model, defaultManifest });
  const sandbox = { client: new E2BSandboxClient() };
  const { finalOutput, newItems } = await new Runner({ tracingDisabled: true }).run(agent, 'Go.', { sandbox });

  expect(finalOutput).toBe('finished');
  const outputs = newItems.flatMap((item) => (item.type === 'tool_call_output_item' ? [item.output] : []));
  expect(outputs).toEqual([expect.stringContaining('exited with code 0'), expect.stringContaining('SHOUT THIS')]);
  expect(JSON.stringify(await fleet.jobEvents())).toContain('tr a-z A-Z');
  expect([await fleet.sessions(), await fleet.workspaces()]).toEqual([[], []]);
});
