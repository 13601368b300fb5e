import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { MIB, sha256 } from '@execfleet/protocol';
import { assertOutcome, conforms } from '../../harness.ts';

const policy = { workspaces: { quota: '4m' } };

conforms('a workspace lasts across jobs, shows nothing beside it, and its programs have digests', async (harness) => {
  const options = { workspace: harness.newWorkspace() };
  await harness.output('printf "#!/bin/sh\\nls -A . ../tmp" > tool; chmod +x tool; echo > /tmp/gone', options);
  const job = { argv: ['/workspace/tool'], workspace: 'w' };
  assert.equal(await harness.output(job, options), '.:\ntool\n\n../tmp:\n');
  const digest = await harness.sandbox.digestProgram(await harness.planFor(job, options));
  assert.equal(digest, sha256(readFileSync(`${options.workspace}/tool`)));
  assert.equal(await harness.output({ ...job, files: { tool: '#!/bin/sh\necho new' } }, options), 'new\n');
  assert.equal(await harness.output('ls -A'), '');
});

conforms('a workspace whose directory has gone is never shown as an empty one', async ({ run, newWorkspace }) => {
  const workspace = newWorkspace();
  rmSync(workspace, { recursive: true });
  assertOutcome(await run({ argv: ['ls'] }, { workspace }), 'failed', null);
});

conforms('what an earlier job has planted leads no read or write astray', async (harness) => {
  const options = { workspace: harness.newWorkspace(), withHost: true };
  writeFileSync(`${harness.writable}/target`, 'canary', { mode: 0o666 });
  await harness.output(
    `ln -s ${harness.writable} dir; ln -s ${harness.writable}/target link; mkfifo fifo; mkdir d; echo > f; : > closed; chmod 000 closed`,
    options,
  );
  const codeOf = async (job: object) => (await harness.run(job, options)).error?.code;
  const expected = {
    write: {
      'dir/target': 'unwritable',
      link: 'unwritable',
      fifo: 'unwritable',
      d: 'is_directory',
      'f/x': 'not_a_directory',
    },
    read: {
      'dir/target': 'unreadable',
      link: 'unreadable',
      fifo: 'unreadable',
      closed: 'unreadable',
      d: 'is_directory',
      no: 'not_found',
    },
    list: { dir: 'unreadable', f: 'not_a_directory', no: 'not_found' },
  };
  for (const [kind, cases] of Object.entries(expected)) {
    for (const [path, code] of Object.entries(cases)) {
      const job = kind === 'write' ? { operation: { kind }, files: { [path]: 'x' } } : { operation: { kind, path } };
      assert.equal(await codeOf(job), code, `${kind} ${path}`);
    }
  }
  assert.equal(readFileSync(`${harness.writable}/target`, 'utf8'), 'canary');
});

conforms(
  'a job that passes the quota is stopped, and then files can only be removed',
  async ({ run, newWorkspace }) => {
    const options = { workspace: newWorkspace(), policy };
    const filled = await run(
      { shell: 'mkdir d; head -c 6000000 /dev/urandom > d/big; chmod 000 d; sleep 50' },
      options,
    );
    assertOutcome(filled, 'disk_limit', null, 'SIGKILL');
    assert.ok((filled.diskUsage?.bytes ?? 0) > 4 * MIB);

    assertOutcome(await run({ argv: ['cp', '/bin/sh', 'more'] }, options), 'disk_limit', null, 'SIGXFSZ');
    assert.equal((await run({ argv: ['true'], files: { a: 'x' } }, options)).error?.code, 'too_large');
    assertOutcome(await run({ shell: 'chmod 700 d; rm -r d more' }, options), 'exited', 0);
    assertOutcome(await run({ argv: ['cp', '/bin/sh', 'more'] }, options), 'exited', 0);
  },
);

conforms(
  'the quota counts a job that ends at once, empty files, hidden ones, and files that are open but removed',
  async ({ run, newWorkspace }) => {
    const small = { workspaces: { quota: '256k' } };
    for (const shell of [
      'head -c 300000 /dev/urandom > a',
      'seq 100 | xargs touch',
      'mkdir d; exec > d/a; chmod 400 d; head -c 300000 /dev/urandom',
      'exec > a; rm a; head -c 300000 /dev/urandom; sleep 50',
    ]) {
      assert.equal((await run({ shell }, { workspace: newWorkspace(), policy: small })).outcome, 'disk_limit', shell);
    }
  },
);

conforms(
  'sparse files and second names cost what they take, and space cannot be claimed in one call',
  async ({ run, newWorkspace }) => {
    const workspace = newWorkspace();
    const shell =
      'truncate -s 60M sparse; head -c 3000000 /dev/urandom > a; ln a b; fallocate -n -l 8M a || echo refused';
    const ended = await run({ shell }, { workspace, policy });
    assertOutcome(ended, 'exited', 0);
    assert.deepEqual([ended.stdout.text, readdirSync(workspace).sort()], ['refused\n', ['a', 'b', 'sparse']]);
  },
  'fallocate',
);

conforms(
  'files that would pass the quota are refused unwritten, and one that is overwritten counts once',
  async ({ run, newWorkspace }) => {
    const options = { workspace: newWorkspace(), policy };
    const write = async (files: object) => (await run({ operation: { kind: 'write' }, files }, options)).error?.code;
    const tiny = Object.fromEntries(Array.from({ length: 300 }, (_, at) => [`f${at}`, 'x']));
    const big = { big: Buffer.alloc(3 * MIB) };
    assert.deepEqual([await write(big), await write(big), await write(tiny)], [undefined, undefined, 'too_large']);
    assert.deepEqual(readdirSync(options.workspace), ['big']);
  },
);

conforms('a read-only file is overwritten only by force, and a refusal changes nothing', async (harness) => {
  const options = { workspace: harness.newWorkspace() };
  await harness.output('echo old | tee a > locked; chmod 444 locked', options);
  const state = () => harness.output('stat -c "%n %a" *; cat *', options);
  const codeOf = async (job: object) => (await harness.run(job, options)).error?.code;
  const write = { operation: { kind: 'write' } };
  for (const job of [write, { argv: ['rm', 'a'] }])
    assert.equal(await codeOf({ ...job, files: { a: 'new\n', b: '', locked: 'new\n' } }), 'unwritable');
  assert.equal(await codeOf({ ...write, files: { locked: 'old\n' } }), 'unwritable');
  assert.equal(await codeOf({ argv: ['true'], files: { locked: 'old\n' } }), undefined);
  assert.equal(await state(), 'a 644\nlocked 444\nold\nold\n');

  assert.equal(await codeOf({ ...write, files: { locked: { text: 'forced\n', force: true } } }), undefined);
  assert.equal(await state(), 'a 644\nlocked 444\nold\nforced\n');
  // An upload, as the first release sends it.
  assert.equal(await codeOf({ ...write, files: { locked: 'uploaded\n' }, directories: [] }), undefined);
  assert.equal(await state(), 'a 644\nlocked 444\nold\nuploaded\n');
});

conforms('an overwritten file keeps its mode, but for whether it is executable', async ({ output, newWorkspace }) => {
  const options = { workspace: newWorkspace() };
  await output('touch a b c d e; chmod 600 a b; chmod 750 c d e', options);
  const [yes, no] = [true, false].map((executable) => ({ text: 'x', executable }));
  const files = { a: yes, b: no, c: yes, d: no, e: 'x' };
  assert.equal(await output({ shell: 'echo $(stat -c %a *)', files }, options), '700 600 750 640 750\n');
});

conforms('a masked file replaces no real one', async ({ run, newWorkspace }) => {
  const options = { workspace: newWorkspace() };
  const files = { key: { text: '****', masked: true } };
  for (const _ of ['new', 'the same']) assertOutcome(await run({ argv: ['true'], files }, options), 'exited', 0);
  await run({ argv: ['true'], files: { key: 'real' } }, options);
  assert.match((await run({ argv: ['true'], files }, options)).error?.message ?? '', /"key".*secret masked/);
  assert.equal(readFileSync(`${options.workspace}/key`, 'utf8'), 'real');
});

const makefile = 'app: a.o b.o\n\t@cat a.o b.o > app; echo link\n%.o: %.c\n\t@cp $< $@; echo $@\n';

for (const [clock, hours] of [
  ['behind', -5],
  ['ahead', 5],
] as const) {
  conforms(
    `make rebuilds just what was edited, by a sender whose clock is ${clock}`,
    async ({ run, newWorkspace }) => {
      const options = { workspace: newWorkspace() };
      const at = (text: string, minute: number) => ({
        text,
        modifiedAt: new Date(Date.now() + (hours * 60 + minute) * 60_000),
      });
      const files = { Makefile: at(makefile, 0), 'a.c': at('a1 ', 1), 'b.c': at('b1 ', 2) };
      async function make(): Promise<string> {
        const { stdout, stderr } = await run({ shell: 'make -s; cat app', files }, options);
        return (stdout.text + stderr.text).replaceAll('\n', ' ');
      }
      assert.equal(await make(), 'a.o b.o link a1 b1 ');
      assert.equal(await make(), 'a1 b1 ');
      files['a.c'] = at('a2 ', 3);
      // Sent once before the build, which must not forget the change.
      await run({ operation: { kind: 'write' }, files }, options);
      assert.equal(await make(), 'a.o link a2 b1 ');
      assert.equal(await make(), 'a2 b1 ');

      // The sender's own stale program comes too, and is older than its source.
      Object.assign(files, { 'a.o': at('a1 ', 2.5), app: at('a1 b1 ', 2.6) });
      assert.equal(await make(), 'a.o link a2 b1 ');
    },
    'make',
  );
}

conforms("a small workspace's size is exact after a command whose files replace others", async (harness) => {
  const workspace = harness.newWorkspace();
  const job = { shell: 'true', files: { file: 'a'.repeat(65_536) }, workspace: 'w' };
  const { diskUsage } = await harness.run(job, { workspace });
  const again = await harness.run(job, { workspace, hooks: { diskUsage } });
  assert.ok(diskUsage && diskUsage.bytes > 0);
  assert.equal(again.diskUsage?.bytes, diskUsage.bytes);
});
