import { DEFAULTS } from '@execfleet/protocol/defaults';
import type { Command } from 'commander';
import { LOG_FLAGS } from '../flags/setting-flags.ts';
import { command } from './command-builder.ts';
import { HELP } from './help.ts';

export function addWitnessCommands(program: Command): void {
  const settings = ['dir', 'witnessDir', 'witnessLogs', 'host', 'tlsCert', 'tlsKey', ...LOG_FLAGS] as const;
  const witness = command(program, 'witness', "cosign other fleets' checkpoints, and refuse a fork", settings)
    .option('--port <n>', `the port to listen on; 0 picks a free one (default: ${DEFAULTS.witnessPort})`)
    .action(async (flags) => (await import('../commands/services/witness.ts')).witness(flags));

  command(
    witness,
    'init',
    "make a witness's key, and print its verifier key",
    ['dir', 'witnessDir'],
    HELP['witness init'],
  )
    .argument('<name>', 'what others will know it by, such as witness.example/w1')
    .action(async (name, _, init: Command) =>
      (await import('../commands/services/witness.ts')).init(name, init.optsWithGlobals()),
    );
}
