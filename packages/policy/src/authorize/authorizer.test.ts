import { parseJob } from '@execfleet/protocol';
import { expect, onTestFinished, test } from 'vitest';
import { claimsWith } from '../../../../test/support/fixtures/claims.ts';
import { MANY_HEREDOCS } from '../../../../test/support/fixtures/scripts.ts';
import { BARE_HOST, guardProcessesOf } from '../../../../test/support/guard.ts';
import { Authorizer, authorize, DEFAULT_GRANTS, parsePolicy } from '../index.ts';

const POLICY = parsePolicy({ tools: { exec: { profile: 'destructive' } } });

const claimsOf = (sub: string) => claimsWith({ sub, caps: ['ShellExecute'], fs: [...DEFAULT_GRANTS] });

/** A script that is over the event loop's budget, but quick to analyze. */
const long = (command: string) => `# ${'-'.repeat(50_000)}\n${command}`;

function open() {
  const authorizer = new Authorizer();
  onTestFinished(() => authorizer.close());
  /** The subjects whose scripts were given to the process, in order. */
  const turns: string[] = [];
  const verdictOn = (shell: string, { subject = 'a', policy = POLICY, isWanted = true } = {}) =>
    authorizer.authorize(parseJob({ shell }), claimsOf(subject), policy, BARE_HOST, async () => {
      turns.push(subject);
      return isWanted;
    });
  return { authorizer, verdictOn, turns };
}

test('a short script needs no process, a long one gets the same verdicts from one, and closing ends it', async () => {
  const { authorizer, verdictOn } = open();
  const short = [await verdictOn('ls'), await verdictOn('sudo ls')];
  expect([short[0].allowed, short[1].error.rule, guardProcessesOf(process.pid)]).toEqual([true, 'sudo', []]);
  expect([(await verdictOn(long('ls'))).allowed, await verdictOn(long('sudo ls'))]).toEqual([true, short[1]]);
  expect(guardProcessesOf(process.pid)).toHaveLength(1);
  await authorizer.close();
  expect(guardProcessesOf(process.pid)).toEqual([]);
});

test('a script is refused at the limit of time, while the event loop turns', async () => {
  const { verdictOn } = open();
  let ticks = 0;
  const ticking = setInterval(() => ticks++, 10);
  const { error } = await verdictOn(MANY_HEREDOCS).finally(() => clearInterval(ticking));
  expect(error).toMatchObject({ code: 'guard_blocked', rule: 'unparsable' });
  expect(error.message).toMatch(/takes more than 1.5 s of CPU time.*tools.exec.enable_deny_patterns/);
  expect(ticks).toBeGreaterThan(10);
  expect(await verdictOn(long('ls'))).toMatchObject({ allowed: true });
});

test('subjects take turns', async () => {
  const { verdictOn, turns } = open();
  await Promise.all([...'aaaabbc'].map((subject, index) => verdictOn(long(`echo ${index}`), { subject })));
  expect(turns.join('')).toBe('abcabaa');
});

test('a script is checked once for each subject and policy', async () => {
  const { verdictOn, turns } = open();
  const shell = long('echo $(date)');
  await Promise.all([verdictOn(shell), verdictOn(shell)]);
  expect([(await verdictOn(shell)).allowed, turns]).toEqual([true, ['a']]);
  await verdictOn(shell, { subject: 'b' });
  expect([(await verdictOn(shell, { policy: parsePolicy({}) })).allowed, turns]).toEqual([false, ['a', 'b', 'a']]);
});

test('a script that is no longer wanted when its turn comes is not checked', async () => {
  expect(await open().verdictOn(MANY_HEREDOCS, { isWanted: false })).toBeUndefined();
  expect(guardProcessesOf(process.pid)).toEqual([]);
});

test('a process that someone has killed is replaced', async () => {
  const { verdictOn } = open();
  await verdictOn(long('ls'));
  process.kill(guardProcessesOf(process.pid)[0].pid, 'SIGKILL');
  expect(await verdictOn(long('pwd'))).toMatchObject({ allowed: true });
});

test('authorize by itself refuses what is too costly for the event loop', async () => {
  const verdict = await authorize(parseJob({ shell: MANY_HEREDOCS }), claimsOf('a'), POLICY, BARE_HOST);
  expect(verdict).toMatchObject({ allowed: false, error: { rule: 'unparsable' } });
});
