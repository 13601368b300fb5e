import { digestOf } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { parsePolicy } from '../policy/policy.ts';
import { policySchema } from '../policy/policy-schema.ts';

const tableOf = (languages: object) => parsePolicy({ languages }).languages;

test('a policy without the key has the twelve built-in languages, and nothing of them in its digest', () => {
  const [policy, document] = [parsePolicy({}), policySchema.parse({})];
  expect([...policy.languages.keys()].join(' ')).toBe(
    'bash c cpp csharp go java javascript php python ruby rust typescript',
  );
  expect(document).not.toHaveProperty('languages');
  expect(policy.sha256).toBe(digestOf(document));
});

test('an operator changes single fields, adds entries and turns entries off', () => {
  const table = tableOf({
    cpp: { image: 'gcc', compile_limits: { cpuMs: '5s' } },
    typescript: { compile: [], run: ['tsx', 'main.ts'] },
    pypy: { source: 'main.py', run: ['pypy3', 'main.py'], judge0_ids: [71] },
    ruby: { enabled: false },
  });
  expect(table.get('cpp')).toMatchObject([
    { image: 'gcc', source: 'main.cpp', compileLimits: { cpuMs: 5000, memoryBytes: 2 ** 30 } },
  ]);
  expect(table.get('typescript')).toMatchObject([{ compile: undefined, needs: [], outputs: [] }]);
  expect(table.get('pypy')).toMatchObject([{ title: 'pypy', judge0Ids: [71] }]);
  expect(table.get('python')[0].judge0Ids).not.toContain(71);
  expect(table.has('ruby')).toBe(false);
});

test.each([
  [{ pyton: { image: 'py' } }, 'languages.pyton.source is required, since pyton is not a built-in language'],
  [{ c: { run: ['./main'] } }, 'languages.c.run[0] must be an absolute path or a bare program name'],
  [{ c: { compile: 'gcc main.c' } }, 'languages.c.compile must be a list'],
  [{ c: { compile: ['{options}'] } }, 'languages.c.compile must start with the compiler'],
  [{ c: { source: '../main.c' } }, 'languages.c.source must stay inside /workspace'],
  [{ c: { flags: [] } }, 'languages.c.flags is not a known field'],
  [{ c: { run: ['a', 'b'.repeat(70_000)] } }, 'languages must have at most 65536 characters'],
])('the table %# is refused', (languages, message) => {
  expect(() => tableOf(languages)).toThrow(message);
});
