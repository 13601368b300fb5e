import { withoutNulls } from '@execfleet/dialects';
import { type JobInput, LIMIT_RANGES, type LimitName, MIB } from '@execfleet/protocol';
import { z } from 'zod';
import { DEFAULT_TIMEOUT_MS } from '../calls/call-times.ts';
import { answerSchema, type Call, jsonSchema, tool, type WorkspaceTool } from './tool.ts';

/** What the server's operator has chosen for every command. */
export type CommandSettings = Pick<JobInput, 'image' | 'user' | 'persist'>;

function describeSandbox({ user, persist }: CommandSettings): string {
  const lasting =
    persist === 'all' ? 'Files in /workspace, /tmp and the home, and installed packages,' : 'Files in /workspace';
  return (
    `All calls share one sandbox${user === 'root' ? ', as root' : ''}. ${lasting} last even if it ends. ` +
    'There is no terminal, and no network but localhost and the hosts that the operator allows.'
  );
}

export const OTHER_LIMITS = [
  'processes',
  'openFiles',
  'fileBytes',
  'scratchBytes',
  'stackBytes',
  'outputBytes',
  'cpus',
  'cpuMs',
] satisfies LimitName[];

const running = z.strictObject({
  cwd: z.string().optional().describe('For this call only'),
  stdin: z.string().optional(),
  timeout_s: z
    .number()
    .min(0.001)
    .max(LIMIT_RANGES.timeoutMs.max / 1000)
    .optional()
    .describe(`In seconds; ${DEFAULT_TIMEOUT_MS / 1000} by default. Many clients give up on a call after 60`),
  memory_mb: z
    .int()
    .min(LIMIT_RANGES.memoryBytes.min / MIB)
    .max(LIMIT_RANGES.memoryBytes.max / MIB)
    .optional()
    .describe(
      'In MiB, for the whole sandbox; 512 unless the operator has chosen otherwise. Raising it restarts the sandbox',
    ),
  limits: z
    .preprocess(
      withoutNulls,
      z.strictObject(Object.fromEntries(OTHER_LIMITS.map((name) => [name, z.number().optional()]))),
    )
    .optional()
    .describe('For when an answer says that a limit was reached. Sizes are in bytes'),
});

function commandCall(source: JobInput, { cwd, stdin, timeout_s, memory_mb, limits }: z.output<typeof running>): Call {
  return {
    job: {
      ...source,
      cwd: cwd || undefined,
      stdin,
      // With no terminal, Python would hold its output back until the end.
      env: { PYTHONUNBUFFERED: '1' },
      output: { keep: 'ends' },
      limits: { ...limits, memoryBytes: memory_mb && memory_mb * MIB },
    },
    timeoutMs: timeout_s && Math.round(timeout_s * 1000),
  };
}

export function commandTools(settings: CommandSettings): WorkspaceTool[] {
  const sandbox = describeSandbox(settings);
  return [
    tool(
      {
        name: 'run_command',
        title: 'Run a command',
        description:
          'Runs a line or a script in bash, or in /bin/sh if there is no bash. The directory and exported ' +
          `variables last from call to call. Start a server or a long build with background. ${sandbox}`,
        // A command that is still running has no result yet.
        outputSchema: jsonSchema(
          answerSchema.partial().required({ id: true }).extend({ running: z.boolean().optional() }),
        ),
      },
      z.strictObject({
        command: z.string().min(1),
        background: z
          .boolean()
          .optional()
          .describe('Answers within a second and leaves it running, for read_output and stop_command'),
        ...running.shape,
      }),
      { command: 'true' },
      ({ command, background, ...rest }) => ({ ...commandCall({ shell: command }, rest), background }),
    ),
    tool(
      {
        name: 'run_python',
        title: 'Run Python',
        description:
          'Runs Python source. Variables and imports last from call to call, but it has its own directory and environment, not those of run_command. Shows what it prints, the value of ' +
          `a last expression, and matplotlib's charts. ${sandbox}`,
      },
      z.strictObject({ code: z.string().min(1), ...running.shape }),
      { code: 'pass' },
      ({ code, ...rest }) => commandCall({ python: code }, rest),
    ),
  ];
}
