// `npm run test:slow` runs this small. `npm run test:faults` runs it with 5,000 jobs.
import { expect, test } from 'vitest';
import { storeForgeries } from './blobs/forgeries.ts';
import { groupBy, promisesBrokenBy, violationsIn } from './check.ts';
import { CAPS } from './fleet.ts';
import { type Evidence, runFaults } from './run.ts';
import { SECRET } from './site.ts';

const jobs = Number(process.env.FAULT_JOBS ?? 400);
const seed = Number(process.env.FAULT_SEED ?? 1);
const rounds = Math.max(2, Math.round(jobs / 300));

test(`${jobs} jobs keep every promise through ${rounds} rounds of faults`, {
  timeout: 60_000 * (rounds + 2),
}, async () => {
  const evidence = await runFaults({ jobs, rounds, seed });
  const { done, noise, quiet, marks, events, blobJobs, reads, sessions, fetches } = evidence;
  const e2bCommands = evidence.sandboxes.flat();
  const results = evidence.results.filter(({ metadata }) => 'number' in metadata);
  const outcomes = [...groupBy(results, ({ outcome }) => outcome)].map(([outcome, some]) => [outcome, some.length]);
  const retried = results.filter(({ attempt }) => attempt > 1).length;
  const peaks = Object.fromEntries(Object.keys(CAPS).map((cap) => [cap, Math.max(...marks.map((mark) => mark[cap]))]));
  const countEvents = (wanted: string) => events.filter(({ kind }) => kind === wanted).length;
  const storeFaults = blobJobs.map(({ result }) => result).filter(({ error }) => /blob store/.test(error?.message));
  const blobs = {
    jobs: blobJobs.length,
    faultsBeforeCommand: storeFaults.filter(({ exitCode }) => exitCode === null).length,
    faultsAfterCommand: storeFaults.filter(({ exitCode }) => exitCode === 0).length,
    snapshots: countEvents('snapshot.taken'),
    restores: countEvents('workspace.restored'),
    moves: countEvents('workspace.moved'),
    cleanings: countEvents('blobs.removed'),
    reads: reads.length,
  };
  console.info(
    JSON.stringify({
      ...done,
      ...Object.fromEntries(outcomes),
      retried,
      sessions: sessions.length,
      e2b: { commands: e2bCommands.length, cutOff: e2bCommands.filter(({ printed }) => !printed).length },
      secretUses: fetches.requests.length,
      callbacks: evidence.callbacks.length,
      callbackRetries: countEvents('callback.retrying'),
      runs: marks.length,
      peaks,
      noise,
      quiet: quiet.length,
      blobs,
    }),
  );
  expect([violationsIn(evidence), evidence.refusedByAcl]).toEqual([[], []]);

  // The faults did bite, and the fleet did its work all the same.
  expect(Math.min(...Object.values(done), ...Object.values(noise), retried, quiet.length - 1)).toBeGreaterThan(0);
  expect(Math.min(...Object.values(blobs))).toBeGreaterThan(0);
  expect(evidence.witnessSizes.at(-1)?.beforeKill).toBeGreaterThan(0);
  const lost = sessions.filter(({ wasAlive, result }) => wasAlive && result.outcome === 'worker_lost');
  expect(lost).toHaveLength(rounds);
  expect(results.filter(({ ok }) => ok).length).toBeGreaterThan(jobs * 0.85);

  expect(e2bCommands.some(({ printed = [] }) => printed.length > 2)).toBe(true);
  expect(new Set(fetches.requests.map(({ hasSecret }) => hasSecret))).toEqual(new Set([true]));

  // Each rule of the checker can fail.
  const once = results.find(({ ok, metadata }) => ok && metadata.retries === 0);
  const itsMark = marks.find(({ number }) => number === once.metadata.number);
  const withMark = (change: object) => marks.map((mark) => (mark === itsMark ? { ...mark, ...change } : mark));
  const stepped = results.find(({ ok, steps }) => ok && steps);
  const forgeries: [string, Partial<Evidence>][] = [
    ['one result', { results: [...results, once] }],
    ['one result', { accepted: [{ id: 'forgotten' }] }],
    ['one job', { results: [...results, { ...once, id: 'twin' }] }],
    ['truthful', { marks: marks.filter((mark) => mark !== itsMark) }],
    ['no second run', { marks: [...marks, itsMark] }],
    ['recorded', { marks: withMark({ time: 0 }) }],
    ['recorded', { events: events.slice(1) }],
    ['caps', { marks: withMark({ subject: CAPS.subject + 1 }) }],
    ['pools', { zones: [] }],
    ['images', { imageSha256: 'another' }],
    ['sealed', { provenance: evidence.provenance.slice(1) }],
    ['witnessed', { verdicts: evidence.verdicts.map((verdict) => ({ ...verdict, witnesses: [] })) }],
    ['witnessed', { witnessSizes: [{ beforeKill: 2, afterKill: 1 }] }],
    ['witnessed', { witnessConflicts: ['a fork'] }],
    ['no harm', { quiet: [{ ...quiet[0], wanted: 'something else' }] }],
    ['no harm', { quiet: [{ wanted: '', refusal: 'queue_full' }] }],
    ['outlived', { sessions: [{ ...lost[0], isAliveAfter: true }] }],
    ['truthful', { sessions: [{ ...lost[0], later: once }] }],
    ['no second run', { sessions: [{ ...lost[0], result: { ...once, attempt: 2 } }] }],
    ['truthful', { sandboxes: [[{ number: 0, exitCode: -1 }]] }],
    ['no second run', { sandboxes: [[{ number: 0, printed: [0, 0] }]] }],
    ['kept', { sandboxes: [[{ number: 0, printed: [] }]] }],
    ['steps', { results: [{ ...stepped, steps: stepped.steps.slice(1) }] }],
    ['steps', { results: [{ ...stepped, ok: false, outcome: 'worker_lost', steps: [{ matched: false }] }] }],
    ['callbacks', { callbacks: [] }],
    ['callbacks', { callbacks: evidence.callbacks.map((each) => ({ ...each, isSigned: false })) }],
    ['tags', { tagged: evidence.tagged.slice(1) }],
    ['found', { found: evidence.found.map((job) => ({ ...job, metadata: {} })) }],
    ['delays', { events: events.map((event) => ({ ...event, payload: { ...event.payload, delayMs: 1e9 } })) }],
    ['egress', { fetches: { ...fetches, requests: [{ ...fetches.requests[0], method: 'POST' }] } }],
    ['egress', { fetches: { ...fetches, results: [{ ...fetches.results[0], stdout: SECRET }] } }],
    ['recorded', { fetches: { ...fetches, requests: [{ ...fetches.requests[0], time: 0 }] } }],
    ['usage', { usage: [] }],
    ['left behind', { leftovers: ['a cgroup'] }],
    ...storeForgeries(evidence),
  ];
  for (const [promise, forgery] of forgeries) expect(promisesBrokenBy({ ...evidence, ...forgery })).toContain(promise);
});
