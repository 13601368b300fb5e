import { readFileSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { describeTree, writeTree } from '../../support/fixtures/trees.ts';
import { commandLine, parseLines } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';

test.for(['Redis', 'HTTP'])(
  'over %s, the command line stores, uses, fetches and deletes blobs and snapshots',
  async (way) => {
    const { fleet } = await fleetOnHost({ gateway: {} });
    const { cli } = commandLine(fleet.dir, way === 'HTTP' ? { EXECFLEET_URL: fleet.url ?? '' } : {});
    const cwd = writeTree(temporaryDirectory(), { 'in/a': 'tree\n', 'in/link': { link: 'a' } });
    async function output(line: string[], input = '') {
      const { exitCode, stdout, stderr } = await cli(line, { cwd, input });
      expect(exitCode, String(stderr)).toBe(0);
      return String(stdout).trim();
    }
    const [tree, blob] = [await output(['blob', 'put', 'in']), await output(['blob', 'put', '-'], 'blob\n')];
    expect([JSON.parse(tree), JSON.parse(blob)]).toEqual([{ tree: expect.any(String) }, { blob: expect.any(String) }]);
    expect(await output(['blob', 'get', JSON.parse(blob).blob, '-'])).toBe('blob');
    await output(['blob', 'get', JSON.parse(tree).tree, 'copy']);
    expect(describeTree(`${cwd}/copy`)).toEqual(describeTree(`${cwd}/in`));

    const inputs = ['--tree', `t=${tree}`, '--blob', `b=${blob}`, '--stdin-blob', blob];
    const outputs = ['--collect', 'out', '--collect', 'big', '--collect-blobs', '--file-size', '80m'];
    await output([
      'run',
      ...inputs,
      ...outputs,
      '--workspace',
      'w',
      '--shell',
      '--',
      'cat - t/link b > out; truncate -s 70M big',
    ]);
    expect([readFileSync(`${cwd}/out`, 'utf8'), statSync(`${cwd}/big`).size]).toEqual([
      'blob\ntree\nblob\n',
      70 * 2 ** 20,
    ]);

    const id = await output(['workspace', 'snapshot', 'w']);
    await output(['workspace', 'restore', 'fork', id]);
    expect(await output(['workspace', 'read', 'fork', 't/link'])).toBe('tree');
    expect(parseLines(await output(['workspace', 'snapshots', 'w', '--json']))).toMatchObject([{ id, workspace: 'w' }]);
    expect(await output(['blob', 'usage'])).toMatch(/^70.* MiB of 10 GiB$/);

    await output(['blob', 'delete', id]);
    expect(await output(['workspace', 'snapshots'])).toBe('');
    const absent = `sha256:${'0'.repeat(64)}`;
    expect(await cli(['blob', 'get', absent, 'x'], { cwd })).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining(absent),
    });
    expect(await cli(['run', '--blob', `a=${absent}`, '--', 'true'])).toMatchObject({
      stderr: expect.stringContaining(absent),
    });
    expect(await cli(['blob', 'get', 'sha256:abc', 'x'], { cwd })).toMatchObject({ exitCode: 2 });
  },
);
