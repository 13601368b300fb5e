import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';

test.each(['agent', 'session', 'fork', 'grader', 'auditor', 'ai-sdk'])(
  'the %s example prints what its comments say',
  async (name) => {
    const file = `docs/examples/${name}.mjs`;
    const { stdout } = await execa(process.execPath, [file]);
    const promised = [...readFileSync(file, 'utf8').matchAll(/; \/\/ (.*)$/gm)].map(([, line]) => line);
    expect(promised).not.toEqual([]);
    expect(stdout.split('\n')).toEqual(expect.arrayContaining(promised));
  },
);
