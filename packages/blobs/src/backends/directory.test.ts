import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkBackend } from '../../../../test/support/backend-suite.ts';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { openBackend } from './open-backend.ts';

test('a directory does all that a back end must', async () => {
  const directory = join(temporaryDirectory(), 'blobs');
  await checkBackend({
    open: () => openBackend(directory, { creates: true }),
    async takeAway() {
      renameSync(directory, `${directory}.away`);
      return async () => renameSync(`${directory}.away`, directory);
    },
  });
});

test('a store that is away is not mistaken for an empty one that has been made in its place', async () => {
  const directory = join(temporaryDirectory(), 'blobs');
  const backend = await openBackend(directory, { creates: true });
  renameSync(directory, `${directory}.away`);
  await openBackend(directory, { creates: true });

  const [key, away] = [`${'0'.repeat(64)}.${'0'.repeat(16)}`, { code: 'unavailable' }];
  await expect(backend.put(key, { ref: '', bytes: 0 }, [])).rejects.toMatchObject(away);
  await expect(backend.get(key)).rejects.toMatchObject(away);
  await expect(backend.delete(key)).rejects.toMatchObject(away);
});

test('a deletion that the store goes away under does not succeed', async () => {
  const directory = join(temporaryDirectory(), 'blobs');
  const backend = await openBackend(directory, { creates: true });
  const key = `${'0'.repeat(64)}.${'0'.repeat(16)}`;
  await backend.put(key, { ref: '', bytes: 0 }, []);
  const deleting = backend.delete(key);
  renameSync(directory, `${directory}.away`);
  await expect(deleting).rejects.toMatchObject({ code: 'unavailable' });
});

test('a client makes no store of its own where it is told of one that is not there', async () => {
  await expect(openBackend(join(temporaryDirectory(), 'typo'))).rejects.toMatchObject({ code: 'unavailable' });
});
