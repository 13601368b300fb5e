import { expect, test } from 'vitest';
import { bySubjectInTurn } from './idle-snapshots.ts';

test('subjects take turns, also one whose workspace comes due during the pass', () => {
  const due = new Set(['a', 'a', 'a', 'a', 'b', 'b'].map((subject) => ({ subject })));
  let order = '';
  for (const workspace of bySubjectInTurn(() => [...due])) {
    due.delete(workspace);
    order += workspace.subject;
    if (order.length === 3) due.add({ subject: 'c' });
  }
  expect(order).toBe('abacbaa');
});
