import type { Command } from 'commander';
import { IMAGE_CACHE_FLAGS } from '../flags/setting-flags.ts';
import { command } from './command-builder.ts';
import { IMAGE_HELP } from './help.ts';

const FLAGS = ['dir', 'policy', 'dataDir', ...IMAGE_CACHE_FLAGS, 'jobUid'] as const;

const load = () => import('../commands/admin/image.ts');

export function addImageCommands(parent: Command): void {
  command(parent, 'pull', 'fetch and unpack images before a job needs them', FLAGS)
    .argument('[name|source...]', "one of the policy's images, or a source (default: all of the policy's)")
    .action(async (images, flags) => (await load()).pull(images, flags));

  command(parent, 'list', "list the policy's images, and the others in the cache", FLAGS, IMAGE_HELP.list)
    .option('--json', 'print one JSON object a line')
    .action(async (flags) => (await load()).list(flags));

  command(parent, 'prune', 'remove every image that no job is using', FLAGS).action(async (flags) =>
    (await load()).prune(flags),
  );
}
