import assert from 'node:assert/strict';
import { sha256 } from '@execfleet/protocol';
import { assertOutcome, conforms } from '../../harness.ts';

conforms('stdout and stderr stay apart, byte for byte', async ({ run }) => {
  const { stdout, stderr } = await run({ shell: String.raw`printf '\357\273\277a\r\n\000b'; printf ' e\n\n' >&2` });
  assert.deepEqual([stdout.text, stderr.text], ['\ufeffa\r\n\0b', ' e\n\n']);
});

conforms('stdio is real pipes, which can be opened by name', async ({ run }) => {
  const { stdout, stderr } = await run({
    shell: 'test -p /dev/stdout && echo a > /dev/stdout; echo b > /dev/stderr; echo c >> /dev/fd/1',
  });
  assert.deepEqual([stdout.text, stderr.text], ['a\nc\n', 'b\n']);
});

conforms('stdin is empty', async ({ output }) => {
  assert.equal(await output('cat; readlink /proc/self/fd/0'), '/dev/null\n');
});

conforms('a character written in two pieces survives, and bad bytes are replaced', async ({ run }) => {
  const { stdout } = await run({ shell: String.raw`printf '\360\237'; sleep 0.1; printf '\230\200\377'` });
  assert.deepEqual([stdout.text, stdout.bytes], ['😀\ufffd', 5]);
});

conforms('the cap never splits a character, and output that just fits is not cut', async ({ run }) => {
  const kept = [];
  for (const outputBytes of [0, 2, 3, 4, 7, 8]) {
    const { stdout } = await run({ argv: ['printf', 'a€😀'], limits: { outputBytes } });
    kept.push([stdout.text, stdout.truncated, stdout.bytes]);
  }
  assert.deepEqual(kept, [
    ['', true, 8],
    ['a', true, 8],
    ['a', true, 8],
    ['a€', true, 8],
    ['a€', true, 8],
    ['a€😀', false, 8],
  ]);
});

conforms('past the cap the job goes on, and all its output is counted and hashed', async ({ run }) => {
  const ended = await run({ shell: 'head -c 20000000 /dev/zero; echo end >&2; exit 4', limits: { outputBytes: 100 } });
  assertOutcome(ended, 'exited', 4);
  assert.deepEqual(ended.stdout, {
    text: '\0'.repeat(100),
    bytes: 20_000_000,
    characters: 20_000_000,
    truncated: true,
    sha256: sha256(Buffer.alloc(20_000_000)),
  });
  assert.deepEqual(ended.stderr, { text: 'end\n', bytes: 4, characters: 4, truncated: false, sha256: sha256('end\n') });
});

conforms('jobs that run side by side each get their own output, whole', async ({ output }) => {
  const firsts = [1, 100_000, 200_000, 300_000];
  const outputs = await Promise.all(firsts.map((first) => output({ argv: ['seq', `${first}`, `${first + 29_999}`] })));
  const expected = firsts.map((first) => Array.from({ length: 30_000 }, (_, index) => `${first + index}\n`).join(''));
  assert.ok(outputs.every((text, index) => text === expected[index]));
});
