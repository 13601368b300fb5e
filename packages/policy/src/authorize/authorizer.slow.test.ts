import { parseJob } from '@execfleet/protocol';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { claimsWith } from '../../../../test/support/fixtures/claims.ts';
import { costlyScripts, doubling } from '../../../../test/support/fixtures/scripts.ts';
import { BARE_HOST } from '../../../../test/support/guard.ts';
import { Authorizer, DEFAULT_GRANTS, parsePolicy } from '../index.ts';

const authorizer = new Authorizer();
afterAll(() => authorizer.close());

async function answerTo(shell: string, exec: object = {}): Promise<string> {
  const policy = parsePolicy({ tools: { exec: { profile: 'destructive', ...exec } } });
  const claims = claimsWith({ caps: ['ShellExecute'], fs: [...DEFAULT_GRANTS] });
  const verdict = await authorizer.authorize(parseJob({ shell }), claims, policy, BARE_HOST);
  return verdict.allowed ? 'allowed' : verdict.error.message;
}

test('whatever is repeated or nested in a script of the largest size, it gets a verdict at little cost here', async () => {
  for (const scriptOf of fc.sample(costlyScripts, { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: 25 })) {
    const shell = scriptOf(Math.floor(1_000_000 / (scriptOf(2).length - scriptOf(1).length)));
    const before = process.cpuUsage();
    expect(await answerTo(shell, { restrict_to_workspace: true }), String(scriptOf)).toMatch(/^(allowed|blocked by)/);
    const { user, system } = process.cpuUsage(before);
    expect((user + system) / 1000, String(scriptOf)).toBeLessThan(1000);
  }
});

test('a short script that doubles its work is refused', async () => {
  expect(await answerTo(doubling(3))).toBe('allowed');
  expect(await answerTo(doubling(40))).toContain('takes more than 1.5 s of CPU time');
});

test("a script that makes the operator's pattern slow is refused", async () => {
  const answer = await answerTo(`echo ${'a b '.repeat(200_000)}`, { custom_deny_patterns: ['(.?){900}a.{900}\\d'] });
  expect(answer).toContain('takes more than');
});

test('a script that expands past the memory is refused, and the next is checked', async () => {
  const shell = `x='${'\u0100'.repeat(256)}'; echo ${`"${'$x'.repeat(10_000)}" `.repeat(50)}`;
  expect(await answerTo(shell, { custom_deny_patterns: ['b'] })).toContain('takes more than 192 MiB of memory');
  expect(await answerTo(`# ${'-'.repeat(50_000)}\nls`)).toBe('allowed');
});
