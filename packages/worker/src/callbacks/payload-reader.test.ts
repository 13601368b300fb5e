import { emptyResult, MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { createPayloadReader } from './payload-reader.ts';

test('subjects take turns at reading results, and a large one is read once for all its attempts', async () => {
  const reads: string[] = [];
  const read = createPayloadReader({
    async inspect(id) {
      reads.push(id);
      const result = { ...emptyResult(id, 'exited', null, {}), stdout: id === 'a0' ? 'x'.repeat(2 * MIB) : '' };
      return { id, state: 'finished', subject: id.charAt(0), result };
    },
  });
  const readAll = (ids: string[]) => Promise.all(ids.map((id) => read(id, id.charAt(0), { url: 'http://h/' })));
  const [first] = await readAll(['a0', 'a1', 'a2', 'b0']);
  const [again] = await readAll(['a0', 'a1']);
  expect(reads).toEqual(['a0', 'b0', 'a1', 'a2', 'a1']);
  expect([again, JSON.parse(first.body).partial]).toEqual([first, true]);
  await expect(read('b1', 'a', { url: 'http://h/' })).rejects.toThrow('damaged');
});
