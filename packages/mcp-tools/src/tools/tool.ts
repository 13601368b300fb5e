// Each tool is a translation: its arguments to a job, and that job's result to a text.
import { withoutNulls } from '@execfleet/dialects';
import { type JobInput, parseOrThrow, type Result, resultSchema } from '@execfleet/protocol';
import type { CallToolResult, ImageContent, Tool } from '@modelcontextprotocol/server';
import { z } from 'zod';

export interface Call {
  job: JobInput;
  /** For a command whose call has named one. */
  timeoutMs?: number;
  /** The call is answered while the command goes on. */
  background?: boolean;
  /** For an operation that has succeeded. The text may take that share of its usual room. */
  describe?(result: Result, share: number): { text?: string; note?: string; image?: ImageContent };
  /** The call that follows this one if it succeeds. Throws `invalid_args`. */
  next?(result: Result): Call;
}

export interface WorkspaceTool {
  definition: Tool;
  /** Throws `invalid_args`. */
  prepare(input: unknown): Call;
  /** Minimal valid arguments, used to test whether a token may use the tool at all. */
  sample: object;
}

export const answerSchema = resultSchema.extend({ content: z.string().optional(), advice: z.string().optional() });

export function tool<Schema extends z.ZodObject>(
  about: Omit<Tool, 'inputSchema'>,
  schema: Schema,
  sample: z.input<Schema>,
  prepare: (args: z.output<Schema>) => Call,
): WorkspaceTool {
  return {
    definition: { outputSchema: jsonSchema(answerSchema), ...about, inputSchema: jsonSchema(schema) },
    prepare: (input) => prepare(parseOrThrow(schema, withoutNulls(input), `the call of ${about.name}`)),
    sample,
  };
}

/** An answer that has no result. */
export function failure(message: string): CallToolResult {
  return { isError: true, content: [{ type: 'text', text: message.slice(0, 2000).toWellFormed() }] };
}

// `$schema` is left out, because clients support different dialects and these keywords exist in all of them.
export function jsonSchema(schema: z.ZodObject): Tool['inputSchema'] {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: 'input' });
  return rest as Tool['inputSchema'];
}
