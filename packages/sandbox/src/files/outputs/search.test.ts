import { startGlobs } from '@execfleet/protocol';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { checkQuota } from '../../disk/check-quota.ts';
import { SecretMasks } from '../../output/secret-masks.ts';
import { directoriesFor } from '../directories.ts';
import { FileTransfer, type SendRequest } from '../file-transfer.ts';
import { search } from './search.ts';

afterEach(() => void vi.restoreAllMocks());

const many = <Item>(length: number, make: (at: number) => Item) => Array.from({ length }, (_, at) => make(at));

/** It answers within the turn, so that only the code under test can let the event loop go on. */
function transferOver(directoriesIn: (path: string) => string[]): FileTransfer {
  let unread: string[] = [];
  const reply = (names: string[]) =>
    Buffer.from(`\0\0\0\0${names.map((name) => `16877 0 0 0 0 0 0 ${name}\0`).join('')}`);
  const sendRequest: SendRequest = async (step) => {
    if (step[0] === 'more') return reply(unread.splice(0));
    unread = directoriesIn(String(step[1]));
    return reply(['']);
  };
  return new FileTransfer({ sendRequest }, () => {});
}

/** The turns that `work` lets the event loop take, on a clock that moves this much whenever it is read. */
async function turnsDuring(tickMs: number, work: () => Promise<unknown>): Promise<number> {
  let [now, turns] = [0, 0];
  vi.spyOn(performance, 'now').mockImplementation(() => (now += tickMs));
  let next = setImmediate(function count() {
    turns++;
    next = setImmediate(count);
  });
  await work().finally(() => clearImmediate(next));
  return turns;
}

const everything = { under: '.', recursive: true, masks: new SecretMasks() };
// Sixty positions in each of 1,024 alternatives, all of which every name is tried against.
const widest = startGlobs(many(64, (at) => `${'**/'.repeat(60)}${at}${'{a,b}'.repeat(4)}`));

test('one name is matched against the widest patterns over many turns', async () => {
  const transfer = transferOver((path) => (path === '.' ? ['7abba'] : []));
  const turns = await turnsDuring(3, async () =>
    expect(await search(transfer, { ...everything, globs: widest })).toMatchObject([{ path: '7abba' }]),
  );
  expect(turns).toBeGreaterThan(widest.length / 200);
});

test('the deadline of a search holds within one name', async () => {
  const transfer = transferOver((path) => (path === '.' ? ['a'] : []));
  await expect(turnsDuring(100, () => search(transfer, { ...everything, globs: widest }))).rejects.toThrow('30 s');
});

test('what a search holds of the directories still to enter is bounded', async () => {
  const names = many(20_000, String);
  const transfer = transferOver((path) => (path.length < 3800 ? ['d'.repeat(255)] : [...names]));
  await expect(search(transfer, { ...everything, globs: startGlobs(['**/none']) })).rejects.toThrow(
    'too many long paths',
  );
});

test('the directories that deep paths imply are counted over many turns', async () => {
  const plan = { directories: many(20, (at) => `${at}${'/a'.repeat(63)}`) };
  expect(
    await turnsDuring(1, () =>
      checkQuota(
        transferOver(() => []),
        plan,
        0,
        2 ** 30,
      ),
    ),
  ).toBeGreaterThan(100);
});

test('files that would not fit in an empty workspace are refused without a look at each', async () => {
  const transfer = transferOver(() => expect.unreachable());
  await expect(checkQuota(transfer, { directories: many(300, String) }, 0, 2 ** 20)).rejects.toThrow('past its quota');
});

test('each directory that is needed comes once, after its parent', () => {
  const paths = fc.array(fc.array(fc.constantFrom('a', 'a-', 'a0', 'b'), { minLength: 1, maxLength: 4 }));
  fc.assert(
    fc.property(paths, paths, (named, holding) => {
      const files = Object.fromEntries(holding.map((names) => [`${names.join('/')}/a.c`, { bytes: 0, sha256: '' }]));
      const given = [...directoriesFor({ files, directories: named.map((names) => names.join('/')) })];
      const needed = [...named, ...holding].flatMap((names) => names.map((_, at) => names.slice(0, at + 1).join('/')));
      expect(given.toSorted()).toEqual([...new Set(needed)].sort());
      expect(given.every((path, at) => given.indexOf(path.replace(/\/?[^/]*$/, '')) < at)).toBe(true);
    }),
    { seed: 1 },
  );
});
