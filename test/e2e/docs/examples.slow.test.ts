import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { promisedBy } from '../../support/fixtures/examples.ts';

test.each(['agent', 'session', 'fork', 'grader', 'auditor', 'ai-sdk'])(
  'the %s example prints what its comments say',
  async (name) => {
    const file = `docs/examples/${name}.mjs`;
    const { stdout } = await execa(process.execPath, [file]);
    const promised = promisedBy(readFileSync(file, 'utf8'));
    expect(promised).not.toEqual([]);
    expect(stdout.split('\n')).toEqual(expect.arrayContaining(promised));
  },
);
