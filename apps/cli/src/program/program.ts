// Flags and help only. Each command's code is loaded when it runs, so that start-up stays quick.
import { DEFAULTS } from '@execfleet/protocol/defaults';
import { Command, Option } from 'commander';
import manifest from '../../../../package.json' with { type: 'json' };
import {
  CLIENT_FLAGS,
  GATEWAY_FLAGS,
  IMAGE_CACHE_FLAGS,
  LOG_FLAGS,
  NOTARY_FLAGS,
  OWN_FLEET_FLAGS,
  POLICY_FLAGS,
  SANDBOX_FLAGS,
  SERVER_FLAGS,
  WORKER_FLAGS,
} from '../flags/setting-flags.ts';
import { addAuditCommands } from './audit-program.ts';
import { addBlobCommands } from './blob-program.ts';
import { collect, command } from './command-builder.ts';
import { addGradingCommands } from './grading-program.ts';
import { HELP } from './help.ts';
import { addImageCommands } from './image-program.ts';
import { addEnvironmentFlags, addImageFlags, addLimitFlags, addOrchestrationFlags } from './job-flags.ts';
import { addOrchestrationCommands } from './orchestration-program.ts';
import { addSessionCommands } from './session-program.ts';
import { addWitnessCommands } from './witness-program.ts';
import { addWorkspaceCommands } from './workspace-program.ts';

const JOB_FILE = ['<file>', 'JSON Lines, one job a line; - is stdin'] as const;

export function buildProgram(): Command {
  const program = new Command('execfleet')
    .description('Runs unreviewed commands in sandboxes on a fleet of workers, and keeps an audit trail.')
    .version(manifest.version)
    .enablePositionalOptions()
    .exitOverride()
    .addHelpText('after', HELP.program);
  addJobCommands(program);
  addOrchestrationCommands(program);
  addGradingCommands(program);
  addSessionCommands(program.command('session').description('keep a sandbox up, with terminals and ports'));
  addWorkspaceCommands(program.command('workspace').description('read and write the files that last across jobs'));
  addBlobCommands(program.command('blob').description('store files and directories once, for jobs to name'));
  addFleetCommands(program);
  addWitnessCommands(program);
  addImageCommands(program.command('image').description("pull, list and remove this host's unpacked images"));
  addAccessCommands(program);
  addAuditCommands(program.command('audit').description('read and verify the audit trail'));
  return program;
}

function addJobCommands(program: Command): void {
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

function addFleetCommands(program: Command): void {
  command(program, 'status', 'show the queue and the workers', CLIENT_FLAGS)
    .option('--json', 'print it as JSON')
    .action(async (flags) => (await import('../commands/admin/status.ts')).status(flags));

  const doctorFlags = [
    ...POLICY_FLAGS,
    'redisUrl',
    'publicKeys',
    'token',
    'workerKey',
    'dataDir',
    'imageDir',
    'blobStore',
    ...SANDBOX_FLAGS,
    'allowMissing',
  ] as const;
  command(program, 'doctor', 'check the sandbox, Redis, the keys and the policy', doctorFlags)
    .option('--json', 'print the findings as JSON')
    .option('--apparmor', "print the launcher's AppArmor profile instead")
    .action(async (flags) => (await import('../commands/admin/doctor.ts')).doctor(flags));

  command(program, 'init', 'write the keys, settings and policy of a fleet that lasts', [
    'dir',
    'redisUrl',
    'namespace',
  ]).action(async (flags) => (await import('../commands/admin/init.ts')).init(flags));

  command(program, 'dev', 'run a whole local fleet in the foreground', [
    ...POLICY_FLAGS,
    ...WORKER_FLAGS,
    ...GATEWAY_FLAGS,
    ...NOTARY_FLAGS,
    ...LOG_FLAGS,
  ]).action(async (flags) => (await import('../commands/services/dev.ts')).dev(flags));

  const member = [...POLICY_FLAGS, 'redisUrl', 'publicKeys'] as const;
  const worker = command(program, 'worker', 'take jobs from a fleet and run them', [
    ...member,
    ...WORKER_FLAGS,
    'drainWorkspaces',
    'allowMissing',
    'workerKey',
    'healthPort',
    'host',
    ...LOG_FLAGS,
  ]).action(async (flags) => (await import('../commands/services/worker.ts')).worker(flags));
  command(worker, 'drain', "move a node's workspaces to the blob store", [...CLIENT_FLAGS, 'dataDir'])
    .argument('[node]', "its id, or its worker's (default: the one node of these settings)")
    .option('--json', 'print the outcome as JSON')
    .action(async (node, flags) => (await import('../commands/admin/drain.ts')).drain(node, flags));

  command(program, 'gateway', 'serve a fleet over HTTP, with its console', [
    ...member,
    ...GATEWAY_FLAGS,
    'blobStore',
    'drain',
    'notaryUrl',
    'notaryDir',
    'notaryPublicKey',
    ...LOG_FLAGS,
  ]).action(async (flags) => (await import('../commands/services/gateway.ts')).gateway(flags));

  const notaryFlags = [
    'dir',
    'redisUrl',
    'namespace',
    'notaryDir',
    'notaryKey',
    'formerKeys',
    'archiveStore',
    'auditRetention',
    ...NOTARY_FLAGS,
    'publicKeys',
    'verifierUrl',
  ] as const;
  command(program, 'notary', 'seal the audit trail, archive it and serve it', [
    ...notaryFlags,
    ...SERVER_FLAGS,
    ...LOG_FLAGS,
  ])
    .option('--port <n>', `the port of its API; 0 picks a free one (default: ${DEFAULTS.notaryPort})`)
    .action(async (flags) => (await import('../commands/services/notary.ts')).notary(flags));
}

function addAccessCommands(program: Command): void {
  const keys = program.command('keys').description('make signing keys');
  command(keys, 'create', 'write a new Ed25519 key pair', ['dir'])
    .addOption(
      new Option('--for <whom>', 'to DIR/keys, DIR/workers, DIR/notary or DIR/attester')
        .choices(['issuer', 'worker', 'notary', 'attester'])
        .default('issuer'),
    )
    .option('--name <name>', 'for NAME.key and NAME.pub (default: issuer, worker-1, notary or attester)')
    .action(async (flags) => (await import('../commands/admin/keys.ts')).create(flags));

  const token = program.command('token').description('issue and revoke the tokens that say what jobs may do');
  const issue = command(token, 'issue', 'print a signed token', ['dir', 'namespace', 'signingKey'])
    .option('--sub <subject>', 'who it is for', 'default')
    .option('--cap <capability>', 'grant a capability; repeatable', collect)
    .option('--fs <PATH:r|rw>', 'grant a path, in place of the default grants; repeatable', collect)
    .option('--default-fs', 'keep the default grants beside those of --fs')
    .option('--host <host>', "narrow the policy's hosts to this one; repeatable", collect)
    .option('--image <name>', "narrow the policy's images to this one; repeatable", collect)
    .option('--secret <name>', "let its jobs use one of the policy's secrets, or with * any; repeatable", collect)
    .option(
      '--role <role>',
      "at the gateway, auditor reads every subject's jobs, and operator also cancels and revokes",
      collect,
    )
    .option('--ttl <time>', 'how long it is valid, such as 15m or 7d', '1h');
  addLimitFlags(issue, "Ceilings, which narrow the policy's:").action(async (flags) =>
    (await import('../commands/admin/token.ts')).issue(flags),
  );

  command(token, 'revoke', 'refuse a token from now on, and end its jobs', [...CLIENT_FLAGS, 'verifierUrl'])
    .argument('<token>', 'the token, or its id; - reads it from stdin')
    .option('--id', 'take it as an id, whatever it looks like')
    .action(async (given, flags) => (await import('../commands/admin/revoke.ts')).revoke(given, flags));
}
