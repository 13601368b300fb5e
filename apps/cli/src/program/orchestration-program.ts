import { type Command, Option } from 'commander';
import { CLIENT_FLAGS } from '../flags/setting-flags.ts';
import { collect, command } from './command-builder.ts';
import { CALLBACK_HELP, USAGE_HELP } from './help.ts';

const loadCallback = () => import('../commands/jobs/callback.ts');

export function addOrchestrationCommands(program: Command): void {
  command(program, 'jobs', 'list or count the jobs with a tag', CLIENT_FLAGS)
    .requiredOption('--tag <name:value>', 'the tag', collect)
    .option('--subject <name>', "whose jobs (default: the token's subject)")
    .addOption(new Option('--state <state>', 'only those in this state').choices(['waiting', 'running', 'finished']))
    .option('--outcome <outcome>', 'only those that ended this way, such as timed_out')
    .option('--failed', 'only those that have ended and are not ok')
    .addOption(
      new Option('--count', 'print how many there are in each state').conflicts(['state', 'outcome', 'failed']),
    )
    .option('--json', 'print JSON, one line for each job')
    .action(async (flags) => (await import('../commands/jobs/jobs.ts')).jobs(flags));

  command(program, 'usage', 'show what each subject has used, and its CPU quota', CLIENT_FLAGS, USAGE_HELP)
    .option('--subject <name>', 'only this one')
    .option('--json', 'print JSON, one line for each subject')
    .action(async (flags) => (await import('../commands/admin/usage.ts')).usage(flags));

  const callback = program.command('callback').description('follow callbacks, and get the secret that signs them');
  command(callback, 'status', "print how far a job's callback has come, as JSON", CLIENT_FLAGS, CALLBACK_HELP.status)
    .argument('<id>', 'as printed by submit')
    .action(async (id, flags) => (await loadCallback()).status(id, flags));
  command(callback, 'secret', "print the secret that signs the callbacks of the token's subject", CLIENT_FLAGS)
    .option('--rotate', 'replace it first, with a random one')
    .addOption(
      new Option('--set <file>', 'replace it first, with the one in this file; - is stdin').conflicts('rotate'),
    )
    .action(async (flags) => (await loadCallback()).secret(flags));
}
