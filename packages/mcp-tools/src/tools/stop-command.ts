import { withoutNulls } from '@execfleet/dialects';
import { parseOrThrow, type Result } from '@execfleet/protocol';
import type { Tool } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { findJob } from '../calls/earlier-jobs.ts';
import type { Fleet } from '../calls/enter-session.ts';
import { answerSchema, jsonSchema } from './tool.ts';

const inputSchema = z.strictObject({ job_id: z.string().describe('The id in the answer of run_command') });

export const STOP_COMMAND: Tool = {
  name: 'stop_command',
  title: 'Stop a command',
  description: 'Ends a background command and every process that it started, and gives its output.',
  annotations: { idempotentHint: true, openWorldHint: false },
  inputSchema: jsonSchema(inputSchema),
  outputSchema: jsonSchema(answerSchema),
};

const ENDED_ALREADY =
  'The command had ended already. Whatever it left running with & is not stopped; use kill for that.';

export async function stopCommand(fleet: Fleet, input: unknown): Promise<{ result: Result; remark?: string }> {
  const { job_id: id } = parseOrThrow(inputSchema, withoutNulls(input), 'the call of stop_command');
  const result = await findJob(fleet, id);
  return result ? { result, remark: ENDED_ALREADY } : { result: await fleet.client.cancel(id) };
}
