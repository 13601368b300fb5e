import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { sha256 } from '@execfleet/protocol';
import { assertOutcome, conforms } from '../../harness.ts';

conforms('stdin arrives byte for byte, can be opened by name, and cannot be written to', async ({ run }) => {
  const stdin = randomBytes(700_000);
  const { stdout } = await run({
    shell: 'sha256sum; wc -c < /dev/stdin; echo x 2>/dev/null >> /dev/stdin || echo sealed',
    stdin,
  });
  assert.equal(stdout.text, `${sha256(stdin)}  -\n700000\nsealed\n`);
});

conforms('a command need not read its stdin, and the next job does not get it', async ({ output }) => {
  assert.equal(await output({ argv: ['true'], stdin: Buffer.alloc(1_000_000, 'x') }), '');
  assert.equal(await output({ argv: ['cat'] }), '');
});

conforms("files go in with their directories, as the job's own, and one can be run", async ({ output }) => {
  const script = '#!/bin/sh\nfind . -mindepth 1 -printf "%p %m %u\\n" | sort; cat a/b/é.txt';
  const files = { run: { text: script, executable: true }, 'a/b/é.txt': 'text', empty: '' };
  assert.deepEqual((await output({ argv: ['/workspace/run'], files, directories: ['c/d'] })).split('\n'), [
    ...['./a 755 job', './a/b 755 job', './a/b/é.txt 644 job', './c 755 job', './c/d 755 job'],
    ...['./empty 644 job', './run 755 job', 'text'],
  ]);
});

conforms('inputs that are not those of their digests keep the command from starting', async ({ run }) => {
  for (const sent of ['evil', 'go']) {
    const inputs = (async function* () {
      yield Buffer.from(sent);
    })();
    const ended = await run({ shell: 'echo ran', files: { a: 'good' } }, { hooks: { inputs } });
    assert.deepEqual([ended.outcome, ended.error?.code, ended.stdout.text], ['failed', 'invalid_args', '']);
  }
});

conforms('collect brings back what matches, byte for byte, even after a timeout', async ({ run, slowdown }) => {
  const data = randomBytes(600_000);
  const shell =
    'mkdir -p out/deep; cp in out/deep/copy; touch -d @1 out/deep/copy; : > out/.empty; chmod +x out/.empty; echo a > a.log; echo b > b.txt; echo > done';
  const ended = await run({ shell, files: { in: data }, collect: ['out', '*.{log,json}', 'absent'] });
  assert.deepEqual(ended.contents, {
    'a.log': Buffer.from('a\n'),
    'out/.empty': Buffer.alloc(0),
    'out/deep/copy': data,
  });
  assert.deepEqual(ended.files['out/deep/copy'], {
    bytes: 600_000,
    sha256: sha256(data),
    modifiedAt: '1970-01-01T00:00:01.000Z',
  });
  assert.deepEqual([ended.files['out/.empty'].executable, ended.skippedFiles], [true, { absent: 'missing' }]);

  const late = await run({
    argv: ['sleep', '50'],
    files: { a: 'kept' },
    collect: ['a'],
    limits: { timeoutMs: 50 * slowdown },
  });
  assert.deepEqual([late.outcome, String(late.contents.a)], ['timed_out', 'kept']);
});

conforms('collect follows no link, opens no FIFO, and reads nothing that the job could not', async (harness) => {
  writeFileSync(`${harness.readOnly}/host`, 'canary');
  const shell = `ln -s /etc/passwd passwd; ln -s ${harness.readOnly} dir; ln -s plain near; mkfifo fifo; echo a > plain
    echo b > closed; chmod 000 closed; mkdir shut; echo c > shut/in; chmod 000 shut; echo d > "$(printf 'bad\\377')"; echo e > __proto__`;
  const ended = await harness.run({ shell, collect: ['**', 'dir/host'] }, { withHost: true });
  assertOutcome(ended, 'exited', 0);
  assert.deepEqual(Object.keys(ended.contents), ['__proto__', 'plain']);
  assert.deepEqual(ended.skippedFiles, {
    ...{ passwd: 'link', dir: 'link', near: 'link', 'dir/host': 'missing', fifo: 'special' },
    ...{ closed: 'unreadable', shut: 'unreadable', 'bad\ufffd': 'bad_name' },
  });
});

conforms('past the limit on collected bytes, the rest still comes, and the error names the limit', async ({ run }) => {
  const ended = await run({
    shell: 'truncate -s 65M big; echo a > small',
    collect: ['*'],
    limits: { fileBytes: '1g' },
  });
  assertOutcome(ended, 'exited', 0);
  assert.deepEqual(
    [Object.keys(ended.files), ended.skippedFiles, ended.error?.code],
    [['small'], { big: 'too_large' }, 'too_large'],
  );
  assert.match(ended.error?.message ?? '', /"big".*64 MiB/);
});

conforms('a secret is masked in output and files, however it is split', async ({ run }) => {
  const live: Buffer[] = [];
  const hooks = { secrets: ['hunter2!'], onOutput: (_: string, piece: Buffer) => live.push(piece) };
  const shell = 'printf hunt; sleep 0.1; printf "er2! hun"; printf "<hunter2!>" > file; touch -d @1 file; : > hunter2!';
  const ended = await run({ shell, collect: ['*'] }, { hooks });
  assert.deepEqual([ended.stdout.text, String(Buffer.concat(live))], ['******** hun', '******** hun']);
  assert.deepEqual(ended.files, {
    file: { bytes: 10, sha256: sha256('<********>'), modifiedAt: '1970-01-01T00:00:01.000Z', masked: true },
  });
  assert.deepEqual(ended.skippedFiles, { '********': 'bad_name' });
});

conforms('a file keeps its time to the nanosecond, in and out, and those with none share one', async ({ run }) => {
  const modifiedAt = '2001-09-09T01:46:40.123456789Z';
  const files = { a: 'first', big: Buffer.alloc(4_000_000), old: { data: Buffer.alloc(700_000), modifiedAt }, z: '' };
  const ended = await run({ shell: ': > made; stat -c %.9Y old', files, collect: ['a', 'made', 'old', 'z'] });
  const { a, made, old, z } = ended.files;
  assert.deepEqual([ended.stdout.text, old.modifiedAt], ['1000000000.123456789\n', modifiedAt]);
  assert.equal(a.modifiedAt, z.modifiedAt);
  assert.ok(Date.parse(a.modifiedAt ?? '') <= Date.parse(made.modifiedAt ?? ''));
});

conforms('files from a clock that is ahead keep their order, and are not in the future', async ({ output }) => {
  const files = { a: { text: '', modifiedAt: '2999-01-02T00:00Z' }, b: { text: '', modifiedAt: '2999-01-01T00:00Z' } };
  assert.equal(await output({ shell: ': > made; ls -t', files }), 'made\na\nb\n');
});
