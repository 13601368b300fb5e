import { DEFAULTS } from '@execfleet/protocol/defaults';
import { type Command, Option } from 'commander';
import { CLIENT_FLAGS, IMAGE_CACHE_FLAGS, OWN_FLEET_FLAGS, POLICY_FLAGS } from '../flags/setting-flags.ts';
import { collect, command } from './command-builder.ts';
import { addEnvironmentFlags, addImageFlags, addLimitFlags, addOrchestrationFlags } from './job-flags.ts';

const JOB_FILE = ['<file>', 'JSON Lines, one job a line; - is stdin'] as const;

export function addJobCommands(program: Command): void {
  const run = command(program, 'run', 'run one job, and behave like the command itself', OWN_FLEET_FLAGS)
    .argument('<command...>', 'the program and its arguments')
    .passThroughOptions()
    .addOption(new Option('--shell', 'give the words to the shell as a script').conflicts('python'))
    .option('--python', 'give the words to Python as its source')
    .option('--json', 'print the whole result as JSON');
  addEnvironmentFlags(run)
    .addOption(
      new Option('-i, --interactive', 'pass stdin on as it comes, while the job runs').conflicts([
        'stdin',
        'stdinBlob',
      ]),
    )
    .addOption(new Option('-t, --tty', 'give the job a terminal').conflicts(['stdin', 'stdinBlob']))
    .option('--session <id>', 'run it in this session')
    .option('--stdin', 'wait for stdin to end, even on a terminal')
    .option('--no-stdin', 'give the job none')
    .option('--file <[PATH=]local>', 'put a local file or directory into /workspace; repeatable', collect)
    .option('--blob <PATH=ref>', 'put a stored blob into /workspace; repeatable', collect)
    .option('--tree <PATH=ref>', 'put a stored tree into /workspace, or with . at its top; repeatable', collect)
    .addOption(new Option('--stdin-blob <ref>', 'give the job a stored blob as its stdin').conflicts('stdin'))
    .option('--collect <pattern>', 'bring back the files in /workspace that match; repeatable', collect)
    .option('--collect-to <directory>', 'where to save them (default: here, or with --json nowhere)')
    .option('--collect-blobs', 'bring them back through the blob store, with no limit of 64 MiB')
    .option('--output-blobs', 'also store the whole of stdout and stderr as blobs')
    .option('--workspace <name>', 'make /workspace a directory that lasts across jobs')
    .option('--restore-lost', 'if that has been lost with its node, go on from its latest snapshot')
    .addOption(
      new Option('--keep <part>', 'which part of long output the result keeps').choices(['head', 'tail', 'ends']),
    )
    .addOption(
      new Option('--on-output-limit <what>', 'stop ends the job once it has written more than --output').choices([
        'continue',
        'stop',
      ]),
    )
    .addOption(new Option('--encoding <name>', 'how the result holds output').choices(['utf8', 'base64']))
    .option('--require <name=value>', 'run only on a worker with this label; repeatable', collect)
    .option('--idempotency-key <key>', 'if this job was queued under this key before, give its result')
    .option('--priority <level>', "high, normal or low, among the subject's own jobs")
    .option('--retries <n>', 'how often to run it again after a fault of the fleet (default: 0)')
    .option('--expires-in <time>', 'give up if it has not started by then');
  addLimitFlags(addImageFlags(addOrchestrationFlags(run)), 'Limits:').action(async (words, flags) =>
    (await import('../commands/jobs/run.ts')).run(words, flags),
  );

  const batch = command(program, 'batch', 'run a file of jobs, and print their results in the same order', [
    ...OWN_FLEET_FLAGS,
    'image',
  ]);
  addOrchestrationFlags(batch)
    .argument(...JOB_FILE)
    .option('--window <n>', `the most jobs in hand at once (default: ${DEFAULTS.window})`)
    .option('--out <file>', 'write the results here, and go on from those that it has already')
    .option('--skip-lost', 'with --out: report a job that the fleet has forgotten as worker_lost, and go on')
    .action(async (file, flags) => (await import('../commands/jobs/batch.ts')).batch(file, flags));

  command(program, 'check', 'say which jobs the policy and token allow, and run none', [
    ...POLICY_FLAGS,
    'token',
    'publicKeys',
    'dataDir',
    ...IMAGE_CACHE_FLAGS,
  ])
    .argument(...JOB_FILE)
    .action(async (file, flags) => (await import('../commands/jobs/check.ts')).check(file, flags));

  addOrchestrationFlags(command(program, 'submit', 'queue a file of jobs, and print their ids', CLIENT_FLAGS))
    .argument(...JOB_FILE)
    .option('--wait-for-room', 'wait when the queue is full, instead of refusing the job')
    .action(async (file, flags) => (await import('../commands/jobs/submit.ts')).submit(file, flags));

  command(program, 'result', "print a job's result as JSON", CLIENT_FLAGS)
    .argument('<id>', 'as printed by submit')
    .option('--wait', 'wait for the job to end')
    .action(async (id, flags) => (await import('../commands/jobs/result.ts')).result(id, flags));

  command(program, 'logs', "print a job's output, while it runs or afterwards", CLIENT_FLAGS)
    .argument('<id>', 'as printed by submit')
    .option('-f, --follow', 'keep going until the job ends')
    .option('--json', 'print each chunk as a line of JSON, with its seq')
    .option('--after <seq>', 'go on after this chunk')
    .action(async (id, flags) => (await import('../commands/jobs/logs.ts')).logs(id, flags));

  command(program, 'cancel', 'end jobs, waiting or running, and print their results', CLIENT_FLAGS)
    .argument('[id...]', 'as printed by submit')
    .option('--tag <name:value>', 'in place of ids: all the unfinished jobs with this tag', collect)
    .option('--subject <name>', "with --tag: whose jobs (default: the token's subject)")
    .action(async (ids, flags) => (await import('../commands/jobs/cancel.ts')).cancel(ids, flags));

  addImageFlags(command(program, 'mcp', 'give an MCP client a shell, Python and files, over stdio', OWN_FLEET_FLAGS))
    .option('--workspace <name>', 'keep the files in this workspace (default: one that ends with the connection)')
    .action(async (flags) => (await import('../commands/services/mcp.ts')).mcp(flags));
}
