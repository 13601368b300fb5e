import { ExecfleetError } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { entries, entry, linesOf, newArchive, rootByTheBook } from '../../../../test/support/fixtures/archive.ts';
import { readUnverifiedCheckpoint } from '../checkpoint.ts';
import { verifyArchivedCopy } from './verify-copy.ts';

async function archiveOf(events: ReturnType<typeof entries>) {
  const { writer, reader } = newArchive();
  await writer.stage(events);
  await writer.seal();
  return (first: number, size: number, archive = async () => reader) => {
    const head = { origin: 'test', size, root: rootByTheBook(linesOf(size)) };
    async function* live(from: number) {
      yield linesOf(size + 2).slice(from - 1);
    }
    return verifyArchivedCopy({ archive, live, open: readUnverifiedCheckpoint, first, head });
  };
}

test('a sound copy verifies from any event, against any checkpoint that it reaches', async () => {
  const verify = await archiveOf(entries(1, 20));
  for (const size of [1, 7, 8, 20])
    for (let first = 1; first <= size + 1; first++) expect(await verify(first, size)).toEqual({ next: size + 1 });
});

test('a copy that is behind or out of reach is not damaged, and what was left is named', async () => {
  const verify = await archiveOf(entries(1, 20));
  expect(await verify(3, 25)).toEqual({ next: 21, why: 'the archive is behind Redis, and ends at event 20' });
  for (const code of ['unavailable', 'behind_retention']) {
    const away = () => Promise.reject(new ExecfleetError(code, 'it is away'));
    expect(await verify(3, 20, away)).toEqual({ next: 3, why: 'it is away' });
  }
});

test('a copy that was written anew, with hashes to match, does not verify', async () => {
  const verify = await archiveOf([...entries(1, 9), entry(10, { forged: true }), ...entries(11, 20)]);
  for (const size of [20, 25]) await expect(verify(6, size)).rejects.toThrow('events 6 to 20 are not as signed');
});
