import { execFileSync } from 'node:child_process';
import { appendFileSync, cpSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  entries,
  entry,
  linesOf,
  NOTARY,
  newArchive,
  OTHER_SIGNER,
  rootByTheBook,
  timeOf,
} from '../../../../test/support/fixtures/archive.ts';
import { openCheckpoint, splitCheckpoints } from '../checkpoint.ts';
import { checkReceipt } from '../receipt.ts';
import { ArchiveWriter } from './writer.ts';

const opened = (note: string) => openCheckpoint(note, [NOTARY.publicKey]);

async function sealedInSteps(...sizes: number[]) {
  const archive = newArchive({ segmentBytes: 400 });
  for (const size of sizes) {
    await archive.writer.stage(entries(archive.writer.size + 1, size));
    await archive.writer.seal();
  }
  return archive;
}

test('through any crashes, the archive holds what was sealed, and every checkpoint is of that one log', async () => {
  const step = fc.record({
    count: fc.integer({ min: 1, max: 12 }),
    crash: fc.constantFrom('none', 'staged', 'synced', 'sealed'),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 6 }), async (steps) => {
    let { directory, open, writer, reader } = newArchive({ segmentBytes: 400 });
    const sizes = [0];
    for (const { count, crash } of steps) {
      const [before, history] = [readFileSync(`${directory}/state.json`), readFileSync(`${directory}/checkpoints`)];
      const isKept = crash === 'none' || crash === 'sealed';
      // What is lost is different from what later takes its place.
      await writer.stage(
        entries(writer.size + 1, writer.size + count).map((each) => (isKept ? each : entry(each.seq, {}))),
      );
      await (crash === 'staged' ? writer.dropStaged() : writer.seal());
      if (isKept) sizes.push(writer.size);
      else writeFileSync(`${directory}/state.json`, before);
      if (crash === 'none') continue;
      writeFileSync(`${directory}/checkpoints`, `${history}execfleet/te`);
      for (const file of ['tree', 'jobs', 'blocks']) appendFileSync(`${directory}/${file}`, 'torn');
      writer = open();
    }

    const lines = linesOf(sizes.at(-1));
    const checkpoints = splitCheckpoints(readFileSync(`${directory}/checkpoints`, 'utf8')).map(opened);
    expect(checkpoints).toMatchObject(sizes.map((size) => ({ size, root: rootByTheBook(lines.slice(0, size)) })));
    expect((await reader.page(1)).entries.map(({ json }) => json)).toEqual(lines);
    expect(execFileSync('gzip', ['-dcf', ...reader.segments()], { encoding: 'utf8', input: '' })).toBe(
      lines.map((line) => `${line}\n`).join(''),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test('a reader finds an event by seq, time or job across segments, and sees nothing that is only staged', async () => {
  const { writer, reader } = await sealedInSteps(10, 20, 31, 40);
  await writer.stage(entries(41, 45));
  expect(reader.segments().length).toBeGreaterThan(1);
  expect([(await reader.page(17)).entries[0].seq, await reader.page(41)]).toEqual([17, { entries: [], next: 41 }]);
  expect(await Promise.all([0, 21, 25, 43].map((seq) => reader.seqAt(timeOf(seq))))).toEqual([1, 21, 25, 41]);
  expect(checkReceipt(await reader.receipt('job-7'), [NOTARY.publicKey]).events.map(({ seq }) => seq)).toEqual([
    19, 20, 21,
  ]);
  await expect(reader.receipt('job-15')).rejects.toMatchObject({ code: 'not_found' });
  await expect(reader.inclusion(1, 45)).rejects.toMatchObject({ code: 'not_found' });
  await writer.dropStaged();
});

test('an event far larger than a block is kept whole', async () => {
  const { writer, reader } = newArchive();
  const staged = [entry(1), entry(2, { text: '€'.repeat(600_000) }), entry(3)];
  await writer.stage(staged);
  await writer.seal();
  expect([...(await reader.page(1)).entries, ...(await reader.page(3)).entries].map(({ json }) => json)).toEqual(
    staged.map(({ json }) => json),
  );
});

test.each([
  ['a short tree', (directory: string) => truncateSync(`${directory}/tree`, 100), 'too short'],
  ['a lost segment', (directory: string) => rmSync(`${directory}/segments`, { recursive: true }), 'missing'],
  ['no state', (directory: string) => rmSync(`${directory}/state.json`), 'has segments, but no'],
  [
    'a wrong tree',
    (directory: string) => writeFileSync(`${directory}/tree`, Buffer.alloc(9000)),
    'do not match the checkpoint',
  ],
  ['a newer format', (directory: string) => writeFileSync(`${directory}/state.json`, '{"v":2}'), 'newer format'],
])('an archive with %s is refused, and left as it is', async (_, damage, complaint) => {
  const { directory, open } = await sealedInSteps(10);
  damage(directory);
  const index = readFileSync(`${directory}/blocks`);
  expect(open).toThrow(complaint);
  expect(readFileSync(`${directory}/blocks`)).toEqual(index);
});

test('another key or namespace cannot take an archive over, and a segment from another log is not served', async () => {
  const [{ directory, reader }, other] = [await sealedInSteps(3), newArchive()];
  expect(() => new ArchiveWriter(directory, { namespace: 'test', key: OTHER_SIGNER.privateKey })).toThrow(
    'not signed with',
  );
  expect(() => new ArchiveWriter(directory, { namespace: 'other', key: NOTARY.privateKey })).toThrow(
    'of the namespace "test"',
  );
  await other.writer.stage([entry(1), entry(2, {}), entry(3)]);
  await other.writer.seal();
  for (const name of ['segments', 'blocks'])
    cpSync(`${other.directory}/${name}`, `${directory}/${name}`, { recursive: true });
  await expect(reader.page(1)).rejects.toThrow('event 2 does not match its hash');
});

test('an event that is dated far ahead keeps later ones from expiring for a day at most', async () => {
  const { writer } = newArchive();
  await writer.stage([{ ...entry(1), time: '2999-01-01T00:00:00.000Z' }, entry(2)]);
  await writer.seal();
  const inHours = (hours: number) => writer.seqOfSegmentBefore(Date.now() + hours * 3_600_000);
  expect([inHours(23), inHours(25)]).toEqual([0, 2]);
});
