import { join } from 'node:path';
import { verifyResult } from 'execfleet';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';

test('a limit that was reached is in the signed result, and the command line says how to raise it', async () => {
  const fleet = await localFleet();
  const { cli } = commandLine(fleet.dir);
  const shell = 'head -c 1M /dev/zero > f 2>&-; sleep 100 & sleep 100 &';
  const job = { shell, limits: { scratchBytes: '64k' } };
  const result = await fleet.run(job);
  expect(result).toMatchObject({ ok: true, limitsHit: ['scratchBytes'], backgroundKilled: 2 });
  expect(() => verifyResult(result, join(fleet.dir, 'workers'))).not.toThrow();
  expect(Object.keys(await fleet.run({ shell: 'yes | head -n 1' })).join()).not.toMatch(/limitsHit|backgroundKilled/);

  const [ran, fetched, batch] = await Promise.all([
    cli(['run', '--scratch', '64k', '--shell', '--', shell]),
    cli(['result', result.id]),
    cli(['batch', '-'], { input: JSON.stringify(job) }),
  ]);
  expect(ran.exitCode).toBe(0);
  expect(ran.stderr).toMatch(/limit of 64 KiB.*; raise --scratch\n.*2 background processes were still running/);
  expect(fetched.stderr).toContain('raise limits.scratchBytes');
  expect(batch.stderr).toContain('1 of the jobs reached their scratchBytes limit');
});
