import assert from 'node:assert/strict';
import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { MIB } from '@execfleet/protocol';
import { startLive, withSession } from '../../live.ts';
import { conformsInSessions } from './sessions.ts';

const reading = (path: string) => ({ operation: { kind: 'read' as const, path } });
const writing = (files: Record<string, string | Buffer>) => ({ operation: { kind: 'write' as const }, files });

conformsInSessions("a session's files are read, written and listed at any path, while a job runs", async (harness) => {
  const { run, output } = harness;
  await withSession(harness, { limits: { fileBytes: '1m' } }, {}, async (inside) => {
    const running = await startLive(harness, { argv: ['cat'], stdin: { open: true } }, inside);
    assert.equal((await run(writing({ '/tmp/a/b.txt': 'outside', 'c.txt': 'inside' }), inside)).error, null);
    assert.equal(await output('cat /tmp/a/b.txt c.txt; ln -s /tmp/a link', inside), 'outsideinside');
    assert.equal(String((await run(reading('/workspace/link/b.txt'), inside)).contents['link/b.txt']), 'outside');
    assert.match(String((await run(reading('/etc/passwd'), inside)).contents['/etc/passwd']), /^job:/m);
    const pathsIn = async (path: string) =>
      (await run({ operation: { kind: 'list', path } }, inside)).entries?.map((entry) => entry.path);
    assert.deepEqual(await pathsIn('link'), ['link/b.txt']);
    assert.ok((await pathsIn('/'))?.includes('/tmp'));

    const program = { '/tmp/run': { text: '#!/bin/sh\necho made > out; echo ran', executable: true } };
    for (const pty of [undefined, {}]) {
      const { stdout, contents } = await run({ argv: ['/tmp/run'], files: program, collect: ['out'], pty }, inside);
      assert.deepEqual([stdout.text.trim(), String(contents.out)], ['ran', 'made\n']);
    }

    const codeOf = async (job: object) => (await run(job, inside)).error?.code;
    assert.equal(await codeOf(reading('/tmp/none')), 'not_found');
    assert.equal(await codeOf(reading('/proc/self/environ')), 'unreadable');
    assert.equal(await codeOf(reading('/dev/zero')), 'unreadable');
    assert.equal(await codeOf(writing({ '/usr/f': '' })), 'unwritable');
    assert.equal(await codeOf(writing({ large: Buffer.alloc(2 * MIB) })), 'too_large');
    running.cancel();
  });
});

conformsInSessions(
  'a process that keeps swapping a path for a link gets nothing read or written that it could not',
  async (harness) => {
    const { run, readOnly, state } = harness;
    writeFileSync(`${readOnly}/kept`, 'as it was');
    chmodSync(`${readOnly}/kept`, 0o444);
    await withSession(harness, {}, { withHost: true }, async (inside) => {
      const targets = [state, readOnly, '/proc/1', '/proc/self/fd'].join(' ');
      const swap = `for to in ${targets}; do rm -rf d; ln -s $to d; rm -f d; mkdir d; echo own > d/issuer.key; done`;
      const swapper = await startLive(harness, { shell: `while :; do ${swap}; done 2>/dev/null` }, inside);
      for (let round = 0; round < 40; round++) {
        const { contents } = await run(reading('d/issuer.key'), inside);
        assert.match(String(contents['d/issuer.key'] ?? ''), /^(own\n)?$/);
        await run({ ...writing({}), files: { 'd/kept': { text: 'changed', force: true } } }, inside);
      }
      swapper.cancel();
    });
    assert.deepEqual(
      [readFileSync(`${readOnly}/kept`, 'utf8'), statSync(`${readOnly}/kept`).mode & 0o777],
      ['as it was', 0o444],
    );
    assert.ok(!readdirSync(state).includes('kept'));
  },
);
