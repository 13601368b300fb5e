import fc from 'fast-check';
import { expect, test } from 'vitest';
import { entry, linesOf, rootByTheBook } from '../../../test/support/fixtures/archive.ts';
import { leafHash } from './merkle.ts';
import { verifyLog } from './verify-log.ts';

const SIZE = 40;
const lines = linesOf(SIZE);
const headAt = (size: number, of = lines) => ({ origin: 'log', size, root: rootByTheBook(of.slice(0, size)) });
const leavesOf = (log: string[]) => async (from: number) => log.slice(from - 1, from + 6).map(leafHash);
const edited = (seq: number) => lines.with(seq - 1, entry(seq, { note: 'edited' }).json);

function verify(log: string[], { heads = [headAt(SIZE)], leaves = undefined } = {}) {
  async function* batches() {
    for (let at = 0; at < log.length; at += 9) yield log.slice(at, at + 9);
  }
  return verifyLog({ lines: batches, leaves }, heads);
}

const seq = fc.integer({ min: 1, max: SIZE });
const holds = (property) => fc.assert(property, { seed: 1, numRuns: 100 });

test('an intact log verifies against any earlier checkpoint, and what came later is counted as unsealed', () =>
  holds(
    fc.asyncProperty(fc.nat(SIZE), async (size) => {
      expect(await verify(['', ...lines, ''], { heads: [headAt(size)] })).toEqual({
        sealed: size,
        unsealed: SIZE - size,
        breaks: [],
        problems: [],
      });
    }),
  ));

test('a change of any one character is caught', () =>
  holds(
    fc.asyncProperty(seq, fc.nat(), fc.constantFrom('', ' ', '0', 'x'), async (which, at, character) => {
      const line = lines[which - 1];
      const changed = line.slice(0, at % line.length) + character + line.slice((at % line.length) + 1);
      fc.pre(changed !== line);
      const { problems } = await verify(lines.with(which - 1, changed), { leaves: leavesOf(lines) });
      expect(problems).toContainEqual(expect.stringMatching(`^line ${which}:`));
    }),
  ));

test('an edit is located at its line given the true leaf hashes, and otherwise between two checkpoints', () =>
  holds(
    fc.asyncProperty(seq, async (which) => {
      const problemsWith = async (evidence) => (await verify(edited(which), evidence)).problems;
      const tens = [10, 20, 30, 40].map((size) => headAt(size));
      const end = Math.ceil(which / 10) * 10;
      expect(await problemsWith({ leaves: leavesOf(lines) })).toEqual([
        `line ${which}: this is not event ${which} as it was signed`,
      ]);
      expect(await problemsWith({ heads: tens })).toEqual([
        expect.stringContaining(`events ${end - 9} to ${end} are not as signed`),
      ]);
      // Hashes that were rewritten to match the edit, or to blame another line, are not believed.
      for (const leaves of [leavesOf(edited(which)), leavesOf(edited((which % SIZE) + 1))]) {
        expect(await problemsWith({ leaves })).toEqual([expect.stringContaining('events 1 to 40 are not as signed')]);
      }
    }),
  ));

test('an insertion is caught at its line or the next, whatever seq it claims', () =>
  holds(
    fc.asyncProperty(seq, seq, async (line, claimed) => {
      const { problems } = await verify(lines.toSpliced(line - 1, 0, entry(claimed, {}).json), {
        leaves: leavesOf(lines),
      });
      expect(problems).toContain(`line ${line}: this is not event ${claimed} as it was signed`);
    }),
  ));

test('a removal is named, and at the end it is a cut tail', () =>
  holds(
    fc.asyncProperty(seq, seq, async (one, other) => {
      const [first, last] = [Math.min(one, other), Math.max(one, other)];
      const gone = first === last ? `event ${first} is missing` : `events ${first} to ${last} are missing`;
      const { problems } = await verify(lines.toSpliced(first - 1, last - first + 1));
      expect(problems).toEqual([
        last === SIZE ? `the end has been cut off: ${gone}` : `line ${first}: ${gone} before this line`,
      ]);
    }),
  ));

test('a removal is caught although the rest has been renumbered and the length made up', () =>
  holds(
    fc.asyncProperty(seq, async (which) => {
      const renumbered = lines.map((line, at) =>
        at < which - 1 ? line : entry(at + 2).json.replace(`,"seq":${at + 2},"time"`, `,"seq":${at + 1},"time"`),
      );
      const { problems } = await verify(renumbered, { leaves: leavesOf(lines) });
      expect(problems[0]).toBe(`line ${which}: this is not event ${which} as it was signed`);
    }),
  ));

test('a swap is caught, and both lines are named', () =>
  holds(
    fc.asyncProperty(seq, seq, async (first, last) => {
      fc.pre(first < last);
      const { problems } = await verify(lines.with(first - 1, lines[last - 1]).with(last - 1, lines[first - 1]));
      expect(problems.at(-1)).toBe(`line ${last}: event ${first} is out of order; it belongs before line ${first}`);
      expect(problems.length).toBeLessThanOrEqual(2);
    }),
  ));

test('a notary that has signed two histories is detected, and so is damage among the unsealed', async () => {
  expect((await verify(lines, { heads: [headAt(SIZE), headAt(20, edited(5))] })).problems).toEqual([
    expect.stringContaining('not consistent'),
  ]);
  expect((await verify([...lines, '{"x":1,"seq":41,junk'])).problems).toEqual(['line 41: this is not an event']);
});
