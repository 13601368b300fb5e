import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { removeTree } from '@execfleet/sandbox';

/** Makes the place in a node's directory where jobs keep the files that their steps share. It starts empty. */
export async function openStepsDirectory(nodeDirectory: string): Promise<string> {
  const directory = join(nodeDirectory, 'steps');
  if (existsSync(directory)) await removeTree(directory);
  mkdirSync(directory, 0o700);
  return directory;
}
