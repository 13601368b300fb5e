import { DEFAULTS } from '@execfleet/protocol/defaults';
import { type Command, Option } from 'commander';
import { AUDIT_READER_FLAGS, QUORUM_FLAGS } from '../flags/setting-flags.ts';
import { collect, command } from './command-builder.ts';

export function addAuditCommands(audit: Command): void {
  const reading = (
    name: Parameters<typeof command>[1],
    summary: string,
    more: Parameters<typeof command>[3] = [],
  ): Command =>
    command(audit, name, summary, [...AUDIT_READER_FLAGS, ...more]).option(
      '--archive',
      "read the notary's archive alone, and not Redis",
    );

  addFilters(reading('tail', 'show the latest events, then follow new ones'))
    .option('-n, --lines <n>', 'how many earlier events to show (default: 10, or all from --since or --from)')
    .option('-f, --follow', 'keep going until interrupted', true)
    .option('--no-follow', 'stop at the end')
    .option('--json', 'print events as they are stored')
    .action(async (flags) => (await import('../commands/audit/events.ts')).tail(flags));

  addFilters(reading('export', 'print events as they are stored, one a line'))
    .option('--text', 'print them for a person')
    .addOption(new Option('--json').conflicts('text').hideHelp())
    .action(async (flags) => (await import('../commands/audit/events.ts')).exportAll(flags));

  const proving: typeof reading = (name, summary, more = []) =>
    reading(name, summary, [...QUORUM_FLAGS, ...more]).option(
      '--wait <time>',
      `how long to wait for the witnesses to cosign (default: ${DEFAULTS.witnessWaitMs / 1000}s)`,
    );
  const publicKeys = ['notaryPublicKey', 'workerPublicKeys'] as const;

  proving('checkpoint', 'print a signed checkpoint that covers every event so far').action(async (flags) =>
    (await import('../commands/audit/proofs.ts')).checkpoint(flags),
  );

  proving('receipt', "print a job's events, with the proof that they are in the log", [...publicKeys, 'attesterKey'])
    .argument('<id>', "the job's id")
    .addOption(
      new Option('--format <name>', "in-toto gives an attestation of the job's output files")
        .choices(['execfleet', 'in-toto'])
        .default('execfleet'),
    )
    .option('--result <file>', "for in-toto: the job's result, in place of the one that the fleet has")
    .action(async (id, flags) => (await import('../commands/audit/proofs.ts')).receipt(id, flags));

  const ofTheLog = ['checkpoint', 'earlier', 'proofOnly'];
  proving('verify', 'check the log, a receipt or a result against the public keys', [
    ...publicKeys,
    'attesterPublicKey',
  ])
    .argument('[export]', 'a file from `audit export`, in place of the live log; - is stdin')
    .option('--checkpoint <file>', 'the checkpoint to check against (default: the latest)')
    .option('--earlier <file>', 'also prove that the log has only grown since this checkpoint')
    .option('--proof-only', "prove only that, from the notary's proof, and read no events")
    .addOption(new Option('--receipt <file>', 'check a receipt').conflicts(ofTheLog))
    .addOption(
      new Option('--attestation <file>', 'check an attestation against its receipt and --result').conflicts([
        ...ofTheLog,
        'receipt',
      ]),
    )
    .addOption(
      new Option('--result <file>', "check a result's signature, and that it is the receipt's").conflicts(ofTheLog),
    )
    .option('--json', 'print the verdict as JSON')
    .action(async (file, flags) => (await import('../commands/audit/verify.ts')).verify(file, flags));

  command(audit, 'verifier-key', "print the log's name and public key, for a witness", [
    'dir',
    'namespace',
    'notaryDir',
    'notaryPublicKey',
  ]).action(async (flags) => (await import('../commands/audit/proofs.ts')).verifierKey(flags));

  command(audit, 'accept-break', 'let a notary that has found the stream damaged record that, and go on', [
    'dir',
    'notaryDir',
  ])
    .requiredOption('--reason <text>', 'what happened, for the record')
    .action(async (flags) => (await import('../commands/audit/accept-break.ts')).accept(flags));
}

function addFilters(target: Command): Command {
  const filters = {
    '--from <seq>': 'start at this event',
    '--since <time>': 'start at a time: a date, ISO 8601 with its zone, or how long ago, such as 2h',
    '--until <time>': 'end before a time',
    '--subject <name>': "only this subject's events",
    '--job <id>': "only this job's events",
  };
  for (const [flag, description] of Object.entries(filters))
    target.addOption(new Option(flag, description).helpGroup('Filters:'));
  const kind = new Option('--kind <kind>', 'only this kind, or those that start so, such as job; repeatable');
  return target.addOption(kind.argParser(collect).helpGroup('Filters:'));
}
