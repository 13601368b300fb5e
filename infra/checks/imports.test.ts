import { mkdirSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../test/support/host/temporary.ts';

test('the import check names each kind of breach', async () => {
  const root = temporaryDirectory();
  const sources = {
    protocol: "import 'node:fs'; import 'zod'; export * from '@execfleet/policy';",
    worker:
      "import '@execfleet/store'; await import('@execfleet/cli'); import 'ioredis'; import '../../store/src/x.ts';",
  };
  for (const [name, source] of Object.entries(sources)) {
    mkdirSync(`${root}/packages/${name}/src`, { recursive: true });
    writeFileSync(`${root}/packages/${name}/src/a.ts`, source);
  }
  const { exitCode, stdout } = await execa('node', ['infra/checks/imports.mjs', root], { reject: false });
  expect(exitCode).toBe(1);
  expect(stdout.split('\n').map((line) => line.replace(/.*, but /, ''))).toEqual([
    'the protocol does no I/O',
    'policy is not below protocol',
    'cli is not below worker',
    'only the store talks to Redis',
    'other workspaces are imported by name',
    '7 imports checked, 5 against the rules',
  ]);
});
