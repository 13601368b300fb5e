import { expect, test } from 'vitest';
import { entries, entry, linesOf, newArchive, rootByTheBook } from '../../../../test/support/fixtures/archive.ts';
import { verifyArchivedCopy } from './verify-copy.ts';

const headOf = (size: number) => ({ origin: 'test', size, root: rootByTheBook(linesOf(size)) });

test('a sound copy verifies from any event, against any checkpoint that it reaches', async () => {
  const { writer, reader } = newArchive();
  await writer.stage(entries(1, 20));
  await writer.seal();
  for (const size of [1, 7, 8, 20])
    for (let first = 1; first <= size + 1; first++)
      await expect(verifyArchivedCopy(reader, first, headOf(size))).resolves.toBeUndefined();
  await expect(verifyArchivedCopy(reader, 3, headOf(21))).rejects.toThrow('the archive ends before event 21');
});

test('a copy that was written anew, with hashes to match, does not verify', async () => {
  const { writer, reader } = newArchive();
  await writer.stage([...entries(1, 9), entry(10, { forged: true }), ...entries(11, 20)]);
  await writer.seal();
  await expect(verifyArchivedCopy(reader, 6, headOf(20))).rejects.toThrow('events 6 to 20 are not as signed');
});
