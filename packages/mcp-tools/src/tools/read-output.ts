// Gives a model the output that an earlier answer had no room for, or that a background command has printed since.
import { withoutNulls } from '@execfleet/dialects';
import {
  describeOutcome,
  KIB,
  type OutputStream,
  parseOrThrow,
  type Result,
  withoutSplitCharacter,
} from '@execfleet/protocol';
import type { JobHandle } from '@execfleet/sdk';
import type { CallToolResult, Tool } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { excerpt } from '../answers/excerpt.ts';
import { shrinkToFit } from '../answers/fit.ts';
import { gapIn } from '../answers/result-text.ts';
import { findJob, outputSoFar, type Printed } from '../calls/earlier-jobs.ts';
import type { Fleet } from '../calls/enter-session.ts';
import { failure, jsonSchema } from './tool.ts';

const PAGE_BYTES = 20 * KIB;
const FIRST_BYTES = 3 * KIB;

const inputSchema = z.strictObject({
  job_id: z.string().describe('The id in the answer of run_command or run_python'),
  stream: z.enum(['stdout', 'stderr']).default('stdout'),
  offset: z.int().min(0).default(0).describe('In bytes, as the last answer gave it'),
});

const pageSchema = z.object({
  id: z.string(),
  content: z.string(),
  nextOffset: z.number().optional().describe('Absent at the end'),
  running: z.boolean().optional(),
  advice: z.string().optional(),
});

export const READ_OUTPUT: Tool = {
  name: 'read_output',
  title: "Read a command's output",
  description:
    "Reads the output of a background command, or reads on where an earlier call's answer left some out. Nothing is run again.",
  annotations: { readOnlyHint: true, openWorldHint: false },
  inputSchema: jsonSchema(inputSchema),
  outputSchema: jsonSchema(pageSchema),
};

export async function readOutput(fleet: Fleet, input: unknown): Promise<CallToolResult> {
  const { job_id: id, stream, offset } = parseOrThrow(inputSchema, withoutNulls(input), 'the call of read_output');
  const result = await findJob(fleet, id);
  if (result?.evicted) return failure('the fleet has dropped that output to make room');
  if (result) return shrinkToFit((share) => pageOf(result, stream, offset, Math.ceil(PAGE_BYTES * share)));
  const printed = await outputSoFar(fleet.client.job(id), { [stream]: offset }, PAGE_BYTES);
  return shrinkToFit((share) => livePageOf(id, printed, stream, offset, Math.ceil(PAGE_BYTES * share)));
}

/** The answer to the call that has started a background command. */
export async function answerWhileRunning(job: JobHandle, notice: string | undefined): Promise<CallToolResult> {
  const printed = await outputSoFar(job, {}, PAGE_BYTES);
  const textOf = (stream: OutputStream): string => excerpt(String(printed[stream].bytes), FIRST_BYTES, 'left out');
  const [stdout, stderr, call] = [textOf('stdout'), textOf('stderr'), JSON.stringify({ job_id: job.id })];
  const advice = [notice, `Use read_output ${call} for its output, and stop_command ${call} to end it.`]
    .filter(Boolean)
    .join('\n');
  const lines = ['running in the background', stdout && `stdout:\n${stdout}`, stderr && `stderr:\n${stderr}`, advice];
  return {
    isError: false,
    content: [
      {
        type: 'text',
        text: lines
          .filter(Boolean)
          .map((line) => line.replace(/\n$/, ''))
          .join('\n'),
      },
    ],
    structuredContent: { id: job.id, running: true, stdout, stderr, advice },
  };
}

function livePageOf(id: string, printed: Printed, stream: OutputStream, offset: number, room: number): CallToolResult {
  const { bytes, from = offset } = printed[stream];
  const page = withoutSplitCharacter(bytes.subarray(0, room));
  const [nextOffset, other] = [from + page.length, stream === 'stdout' ? 'stderr' : 'stdout'] as const;
  return pageAnswer({ id, content: page.toString(), nextOffset, running: true }, [
    'still running',
    from > offset && `the ${from - offset} bytes before this are no longer kept`,
    printed[other].bytes.length > 0 && `${other} has output too`,
    `go on with offset ${nextOffset}`,
  ]);
}

function pageOf(result: Result, stream: 'stdout' | 'stderr', offset: number, room: number): CallToolResult {
  const bytes = Buffer.from(result[stream]);
  const gapAt = gapIn(result, stream);
  // Only a background command has live input. Its offsets count all that it wrote, as they did while it ran.
  const isBackground = result.stdinBytes !== undefined;
  const dropped = isBackground && gapAt !== undefined ? Math.max(result[`${stream}Bytes`] - bytes.length, 0) : 0;
  const isInGap = gapAt !== undefined && offset >= gapAt && offset < gapAt + dropped;
  let from = isInGap ? gapAt : offset - (offset > (gapAt ?? 0) ? dropped : 0);
  while (((bytes[from] ?? 0) & 0xc0) === 0x80) from++;
  // A page ends at the gap, so that its two sides never read as one text.
  const end = Math.min(from + room, gapAt !== undefined && from < gapAt ? gapAt : Infinity);
  const page = withoutSplitCharacter(bytes.subarray(from, end));
  const next = from + page.length;
  const nextOffset = next < bytes.length ? next + (next >= (gapAt ?? 0) ? dropped : 0) : undefined;

  const ending = result.exitCode === null ? [...describeOutcome(result)].join(', ') : `exit code ${result.exitCode}`;
  return pageAnswer({ id: result.id, content: page.toString(), nextOffset }, [
    next === gapAt &&
      `the fleet kept only a part of the ${result[`${stream}Bytes`]} bytes, and the rest is missing here; ` +
        'to see it all, run the command again with its output sent to a file',
    isInGap && `the ${gapAt + dropped - offset} bytes before this are no longer kept`,
    nextOffset === undefined && isBackground && `the command has ended: ${ending}`,
    isBackground && stream === 'stdout' && result.stderrBytes > 0 && 'stderr has output too',
    nextOffset === undefined ? `the end of ${stream}` : `go on with offset ${nextOffset}`,
  ]);
}

function pageAnswer(page: z.infer<typeof pageSchema>, remarks: (string | false)[]): CallToolResult {
  const advice = `[${remarks.filter(Boolean).join('; ')}]`;
  return {
    isError: false,
    content: [{ type: 'text', text: `${page.content}\n${advice}` }],
    structuredContent: { ...page, advice },
  };
}
