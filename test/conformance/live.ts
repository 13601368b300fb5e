// For the cases that talk to a job while it runs, and those that open a session.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { type JobInput, parseJob } from '@execfleet/protocol';
import type { JobControls, OpenSession, Run } from '@execfleet/sandbox';
import type { Harness, RunOptions } from './harness.ts';

/** Resolves once the job has started. `sees` waits for output that comes after the last match. */
export async function startLive({ run }: Harness, job: JobInput, options: RunOptions = {}) {
  const events = new EventEmitter();
  const stop = new AbortController();
  let [unmatched, hasEnded] = ['', false];
  const started = once(events, 'start');
  const hooks = {
    onStart: (controls: JobControls) => events.emit('start', controls),
    onOutput(_: string, piece: Buffer) {
      unmatched += piece;
      events.emit('more');
    },
  };
  const ended = run(job, { signal: stop.signal, ...options, hooks: { ...hooks, ...options.hooks } }).finally(() => {
    hasEnded = true;
    events.emit('more');
  });
  const [controls]: JobControls[] = await Promise.race([
    started,
    ended.then(({ error }) => assert.fail(error?.message)),
  ]);

  async function sees(pattern: RegExp): Promise<RegExpExecArray> {
    for (; ; await once(events, 'more')) {
      const match = pattern.exec(unmatched);
      if (match) {
        unmatched = unmatched.slice(match.index + match[0].length);
        return match;
      }
      assert.ok(!hasEnded, `the job ended without printing ${pattern}: ${JSON.stringify(unmatched)}`);
    }
  }
  const type = (text: string) => controls.write(Buffer.from(text));
  return { ...controls, type, sees, ended, cancel: () => stop.abort() };
}

/** Calls `use` with the options that run a job in a new session, and resolves to the session's own run. */
export async function withSession(
  harness: Harness,
  request: Partial<JobInput>,
  options: RunOptions,
  use: (
    inside: RunOptions & Required<Pick<RunOptions, 'session'>>,
    ended: Promise<Run>,
    close: () => void,
  ) => Promise<void>,
): Promise<Run> {
  const written = { openSession: {}, ...(options.workspace && { workspace: 'w' }), ...request };
  const plan = await harness.planFor(written, options);
  const stop = new AbortController();
  let onOpen: (open: OpenSession) => void;
  const opened = new Promise<OpenSession>((resolve) => {
    onOpen = resolve;
  });
  const ended = harness.runPlan(plan, { ...options, signal: stop.signal, hooks: { ...options.hooks, onOpen } });
  try {
    const open = await Promise.race([opened, ended.then(({ error }) => assert.fail(error?.message))]);
    const grant = { job: parseJob(written), plan, ...harness.rulesFor(options), openedAt: performance.now() };
    const venue = { ...open.resolverOver(harness.viewFor(options)), session: grant };
    await use({ ...options, lease: undefined, session: { open, venue } }, ended, () => stop.abort());
  } finally {
    stop.abort();
    await ended;
  }
  return ended;
}
