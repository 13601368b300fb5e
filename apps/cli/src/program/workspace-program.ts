import type { Command } from 'commander';
import { CLIENT_FLAGS } from '../flags/setting-flags.ts';
import { command } from './command-builder.ts';

const load = () => import('../commands/jobs/workspace.ts');

export function addWorkspaceCommands(parent: Command): void {
  const onWorkspace = (name: Parameters<typeof command>[1], summary: string): Command =>
    command(parent, name, summary, CLIENT_FLAGS).argument('<name>', 'the workspace');

  command(parent, 'list', "list a directory in a workspace, or with no name the token's workspaces", CLIENT_FLAGS)
    .argument('[name]', 'the workspace')
    .argument('[path]', 'the directory (default: the top)')
    .option('-r, --recursive', 'and all that is below it')
    .option('--json', 'print one JSON object a line')
    .action(async (name, path, flags) => (await load()).list(name, path, flags));

  onWorkspace('read', 'print a file')
    .argument('<path>', 'the file, in the workspace')
    .option('--allow-masked', 'if it holds a secret, print it with that masked')
    .action(async (name, path, flags) => (await load()).read(name, path, flags));

  onWorkspace('write', 'write a file, and make its directories')
    .argument('<path>', 'the file, in the workspace')
    .argument('[local]', 'where its content comes from; - is stdin', '-')
    .option('--executable', 'let it be run')
    .action(async (name, path, file, flags) => (await load()).write(name, path, file, flags));

  onWorkspace('upload', 'copy what is in a local directory to a workspace')
    .argument('<local>', 'the directory')
    .argument('[path]', 'where to, in the workspace', '.')
    .action(async (name, local, path, flags) => (await load()).upload(name, local, path, flags));

  onWorkspace('download', 'copy what is in a directory of a workspace to a local one')
    .argument('<path>', 'the directory, in the workspace; . is all of it')
    .argument('<local>', 'where to')
    .action(async (name, path, local, flags) => (await load()).download(name, path, local, flags));

  onWorkspace('snapshot', "store a workspace, and print the snapshot's id").action(async (name, flags) =>
    (await load()).snapshot(name, flags),
  );

  onWorkspace('restore', 'roll a workspace back to a snapshot, or with a new name fork it')
    .argument('<snapshot>', 'its id, or that of any tree')
    .action(async (name, id, flags) => (await load()).restore(name, id, flags));

  command(parent, 'snapshots', "list the token's snapshots", CLIENT_FLAGS)
    .argument('[name]', 'only those of this workspace')
    .option('--json', 'print one JSON object a line')
    .action(async (name, flags) => (await load()).snapshots(name, flags));

  onWorkspace('delete', 'remove a workspace and all its files').action(async (name, flags) =>
    (await load()).remove(name, flags),
  );
}
