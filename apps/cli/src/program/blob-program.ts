import type { Command } from 'commander';
import { CLIENT_FLAGS } from '../flags/setting-flags.ts';
import { command } from './command-builder.ts';
import { BLOB_HELP } from './help.ts';

const load = () => import('../commands/jobs/blob.ts');

const REFERENCE = ['<ref>', 'sha256:…, or the JSON that put printed'] as const;

export function addBlobCommands(parent: Command): void {
  command(parent, 'put', 'store a file as a blob, or a directory as a tree', CLIENT_FLAGS)
    .argument('<path>', 'the file or directory; - is stdin')
    .action(async (path, flags) => (await load()).put(path, flags));

  command(parent, 'get', 'save a blob as a file, or a tree or a snapshot as a directory', CLIENT_FLAGS)
    .argument(...REFERENCE)
    .argument('<local>', 'where to; - is stdout')
    .action(async (ref, local, flags) => (await load()).get(ref, local, flags));

  command(parent, 'delete', 'remove a blob, a tree or a snapshot', CLIENT_FLAGS, BLOB_HELP.delete)
    .argument(...REFERENCE)
    .action(async (ref, flags) => (await load()).remove(ref, flags));

  command(parent, 'usage', "show what the token's subject has stored, and its quota", CLIENT_FLAGS)
    .option('--json', 'print it as JSON')
    .action(async (flags) => (await load()).usage(flags));
}
