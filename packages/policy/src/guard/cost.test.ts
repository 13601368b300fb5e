// Cost is measured as CPU time, which other load on the machine does not affect. The bounds are many times the usual
// cost.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { costlyScripts } from '../../../../test/support/fixtures/scripts.ts';
import { parsePolicy } from '../policy/policy.ts';
import { EVENT_LOOP_STEPS } from './budget.ts';
import { analyzeScript } from './guard.ts';

const MAX_CPU_MS = 100;

const POLICIES = [
  { profile: 'destructive' },
  { restrict_to_workspace: true },
  { custom_deny_patterns: ['\\bdeploy\\b', '[a$( ].{20}\\d'], custom_allow_patterns: ['^git push'] },
  { custom_deny_patterns: ['(.?){500}.{500}\\d'] },
].map((exec) => parsePolicy({ tools: { exec } }));

const onEventLoop = (source: string, policy = POLICIES[0]) =>
  analyzeScript({ source, cwd: '/workspace', env: {} }, policy, EVENT_LOOP_STEPS);

function cpuMsOf(work: () => unknown): number {
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

test('whatever is repeated or nested, and however often, the event loop spends little on it', () => {
  const outcomes = { analyzed: 0, passedOn: 0 };
  fc.assert(
    fc.property(costlyScripts, fc.constantFrom(...POLICIES), (scriptOf, policy) => {
      // The size doubles until the script is over budget, since the worst case lies just below that size.
      for (let times = 2; times < 2 ** 18; times *= 2) {
        let isPassedOn = false;
        const analyze = () => {
          isPassedOn = onEventLoop(scriptOf(times), policy) === 'over-budget';
        };
        // Garbage collection or JIT compilation can slow any one run, so the best of three counts.
        expect([1, 2, 3].some(() => cpuMsOf(analyze) < MAX_CPU_MS)).toBe(true);
        outcomes[isPassedOn ? 'passedOn' : 'analyzed']++;
        if (isPassedOn) break;
      }
    }),
    { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 120), endOnFailure: true },
  );
  expect(Math.min(outcomes.analyzed, outcomes.passedOn)).toBeGreaterThan(100);
});

// A naive implementation takes quadratic time on each of these scripts.
test.each([
  ['a path that goes up and down', `cat ${'a/'.repeat(100_000)}${'b/../'.repeat(100_000)}`],
  ['the aliases of a long subcommand', `git ${'-c a '.repeat(50_000)}${'a'.repeat(500_000)}`],
  ['functions that call each other', Array.from({ length: 5000 }, (_, n) => `f${n}() { f${n + 1} & }`).join('\n')],
])('the work on %s is linear', (_, source) => {
  const analyze = () =>
    expect(analyzeScript({ source, cwd: '/workspace', env: {} }, POLICIES[1], Infinity)).toBe('allowed');
  expect(cpuMsOf(analyze)).toBeLessThan(2500);
});

test.each([
  'ls',
  'cd "$(git rev-parse --show-toplevel)" && for f in $(ls src/*.c); do cc -c "$f" -o "$(basename "$f" .c).o"; done',
  `cat > a.py <<'EOF'\n${'def f(x):\n    return [g(y) for y in x if y is not None]  # one of many\n'.repeat(25)}EOF\npython3 a.py`,
  'grep -n foo src/a.c | sort -u | head -3 >> found.txt\n'.repeat(50),
])('an ordinary script is checked on the event loop (%#)', (source) => {
  expect(onEventLoop(source)).toBe('allowed');
});
