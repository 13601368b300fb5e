// A worker has a job's sandbox built while Redis records the start, which Redis may refuse.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { conforms } from '../../harness.ts';

conforms(
  'a sandbox that was prepared early takes its files, its stdin and its network when it is run',
  async ({ viewFor, planFor, output, newWorkspace }) => {
    const site = createServer((_, response) => response.end('site'));
    await once(site.listen(0, '127.0.0.1'), 'listening');
    const entry = `127.0.0.1:${(site.address() as AddressInfo).port}`;
    const options = { workspace: newWorkspace(), policy: { hosts: [entry] } };
    const job = { shell: `cat - file; curl -sS ${entry}`, stdin: 'in ', files: { file: 'file ' }, workspace: 'w' };
    const prepared = viewFor(options).prepare(await planFor(job, options));
    try {
      assert.ok(prepared);
      assert.equal(await output(job, { ...options, hooks: { prepared } }), 'in file site');
    } finally {
      await prepared?.discard();
      site.close().closeAllConnections();
    }
  },
  'curl',
  'native',
);

conforms(
  'a sandbox that is prepared and then discarded runs nothing, writes nothing and cannot be run',
  async ({ viewFor, planFor, run, output, newWorkspace }) => {
    const options = { workspace: newWorkspace(), policy: { hosts: ['allowed.invalid'] } };
    const job = { shell: 'touch ran', files: { file: 'file' }, workspace: 'w' };
    const prepared = viewFor(options).prepare(await planFor(job, options));
    await prepared.discard();
    const { outcome, error } = await run(job, { ...options, hooks: { prepared } });
    assert.deepEqual([outcome, error?.code], ['failed', 'sandbox_unavailable']);
    assert.equal(await output('echo next', options), 'next\n');
    assert.deepEqual(readdirSync(options.workspace), []);
  },
  'native',
);

conforms(
  "no sandbox is prepared early if building it would write to the host's disk",
  async ({ viewFor, planFor, newWorkspace }) => {
    const options = { workspace: newWorkspace() };
    const plan = await planFor({ shell: 'true', workspace: 'w', persist: 'all' }, options);
    assert.equal(viewFor(options).prepare(plan), undefined);
  },
  'native',
);
