// What a sandbox does for a job that has steps.
import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { MIB } from '@execfleet/protocol';
import { assertOutcome, conforms } from '../../harness.ts';

conforms(
  'sandboxes in a row see a layer as it is now, and leave nothing in it',
  async (harness) => {
    const workspace = harness.newWorkspace();
    const hooks = { newLayer: () => ({ directory: mkdtempSync(join(harness.state, 'layer-')) }) };
    const plan = await harness.planFor({
      shell: 'cat d/a; echo x >> d/a; rm -r d; mkdir d; touch left',
    });
    for (const text of ['one', 'two']) {
      await harness.output(`mkdir -p d; echo ${text} > d/a`, { workspace });
      for (let round = 0; round < 2; round++) {
        const run = await harness.runPlan({ ...plan, layers: [workspace] }, { hooks });
        assertOutcome(run, 'exited', 0);
        assert.equal(run.stdout.text, `${text}\n`);
      }
    }
    assert.deepEqual(readdirSync(workspace), ['d']);
  },
  'native',
);

conforms('a job that may write no more is stopped, or told so if it has ended already', async ({ run }) => {
  const limited = { output: { onLimit: 'stop' }, limits: { outputBytes: 3 } } as const;
  assertOutcome(await run({ shell: 'printf abc; printf abc >&2', ...limited }), 'exited', 0);
  assert.equal((await run({ shell: 'printf abcd >&2', ...limited })).outcome, 'output_limit');
  const { outcome, stdout, contents } = await run({ shell: 'echo a > a; exec yes', collect: ['a'], ...limited });
  assert.deepEqual([outcome, stdout.text, String(contents.a)], ['output_limit', 'y\ny', 'a\n']);
});

conforms(
  "peak memory is the program's own, without the files that it reads and writes",
  async ({ run }) => {
    const stdin = Buffer.alloc(8 * MIB);
    const { usage, stdout } = await run({ shell: 'cat > a; cat a a > /tmp/b; cat /tmp/b', stdin });
    assert.equal(stdout.bytes, 16 * MIB);
    // The files have 24 MiB. A process that a sanitized launcher forks starts at 8 MiB.
    assert.ok(usage.peakMemoryBytes > 0 && usage.peakMemoryBytes < 14 * MIB, `peak ${usage.peakMemoryBytes}`);
  },
  'memory',
);

conforms(
  'peak memory is that of all the processes together, even if files take their place later',
  async ({ run, slowdown }) => {
    const hold = `python3 -c 'import os, time; a = b"x" * 2**24; open(str(os.getpid()) + ".ready", "w")\nwhile not os.path.exists("go"): time.sleep(0.02)' &`;
    const ready = 'until [ "$(ls | grep -c ready)" = 3 ]; do sleep 0.05; done';
    const shell = `${hold} ${hold} ${hold} ${ready}; sleep ${0.1 * slowdown}; : > go; wait; head -c 48M /dev/zero > a`;
    const { usage } = await run({ shell });
    assert.ok(usage.peakMemoryBytes >= 48 * MIB, `peak ${usage.peakMemoryBytes}`);
  },
  'memory',
  'python3',
);
