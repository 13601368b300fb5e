import type { Command } from 'commander';
import { CLIENT_FLAGS } from '../flags/setting-flags.ts';
import { collect, command } from './command-builder.ts';
import { HELP } from './help.ts';
import { addEnvironmentFlags, addImageFlags, addLimitFlags } from './job-flags.ts';

const load = () => import('../commands/sessions/session.ts');

export function addSessionCommands(parent: Command): void {
  const onSession = (name: Parameters<typeof command>[1], summary: string): Command =>
    command(parent, name, summary, CLIENT_FLAGS).argument('<id>', 'as printed by session open');
  const addTimeFlags = (target: Command): Command =>
    target
      .option('--idle <time>', 'end it when it has had no job for this long, such as 15m')
      .option('--lifetime <time>', 'end it this long from now, such as 2h');

  const open = addTimeFlags(command(parent, 'open', 'open a session, and print its id', CLIENT_FLAGS))
    .option('--workspace <name>', 'make /workspace a directory that outlasts the session')
    .option('--restore-lost', 'if that has been lost with its node, go on from its latest snapshot')
    .option('--require <name=value>', 'open it only on a worker with this label; repeatable', collect)
    .option('--expires-in <time>', 'give up if no worker has had room by then');
  addLimitFlags(addImageFlags(addEnvironmentFlags(open)), 'Limits, which all its jobs share:', [
    '--timeout <time>',
  ]).action(async (flags) => (await load()).open(flags));

  command(parent, 'list', "list the token's sessions", CLIENT_FLAGS, HELP.sessions)
    .option('--json', 'print one JSON object a line')
    .action(async (flags) => (await load()).list(flags));

  onSession('attach', 'work in a terminal in a session')
    .argument('[command...]', 'start this, in place of a shell')
    .option('--new', 'start another shell, even if a terminal is open')
    .option('--job <id>', 'go back to this terminal, as session list --json names it')
    .action(async (id, words, flags) => (await import('../commands/sessions/attach.ts')).attach(id, words, flags));

  onSession('forward', 'make a port in a session reachable on this machine')
    .argument('<port>', 'PORT, or LOCAL:PORT; a LOCAL of 0 picks a free one')
    .option('--bind <address>', 'where to listen (default: 127.0.0.1)')
    .action(async (id, port, flags) => (await load()).forward(id, port, flags));

  addTimeFlags(onSession('extend', 'give a session more time')).action(async (id, flags) =>
    (await load()).extend(id, flags),
  );

  onSession('close', 'end a session and all its processes, and print its result').action(async (id, flags) =>
    (await load()).close(id, flags),
  );
}
