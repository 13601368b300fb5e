import { type Command, Option } from 'commander';
import { CLIENT_FLAGS } from '../flags/setting-flags.ts';
import { collect, command } from './command-builder.ts';
import { addLimitFlags } from './job-flags.ts';

export function addAccessCommands(program: Command): void {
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
