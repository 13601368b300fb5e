// The two tools of execfleet/tools in the Vercel AI SDK. A mock stands in for the model, so this needs no key.
import { generateText, jsonSchema, stepCountIs, tool } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { startLocalFleet } from 'execfleet/local';
import { execTool, shellTool } from 'execfleet/tools';

const fleet = await startLocalFleet();
const tools = Object.fromEntries(
  [execTool(fleet), shellTool(fleet)].map(({ name, description, inputSchema, call }) => [
    name,
    tool({
      description,
      inputSchema: jsonSchema(inputSchema),
      execute: (input, { abortSignal }) => call(input, { signal: abortSignal }),
    }),
  ]),
);

const { text, steps } = await generateText({
  model: mockModel(),
  tools,
  stopWhen: stepCountIs(5),
  prompt: 'What is 6 times 7?',
});
console.log(steps[0].toolResults[0].output.error); // fs_denied
console.log(text); // It is 42
await fleet.close();

/** It is refused once, tries the shell, and then answers with what it was shown. */
function mockModel() {
  const calls = [
    { toolName: 'Exec', input: JSON.stringify({ argv: ['/opt/calculator', '6*7'] }) },
    { toolName: 'exec', input: JSON.stringify({ command: 'echo $((6 * 7))' }) },
  ];
  return new MockLanguageModelV3({
    async doGenerate({ prompt }) {
      const call = calls.shift();
      const part = call
        ? { type: 'tool-call', toolCallId: `call-${prompt.length}`, ...call }
        : { type: 'text', text: `It is ${prompt.at(-1).content[0].output.value.output.trim()}` };
      const finishReason = { unified: call ? 'tool-calls' : 'stop' };
      return { content: [part], finishReason, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
    },
  });
}
