// `npm run test:soak` runs this, in the namespaces that it needs.
import { expect, test } from 'vitest';
import { groupBy, promisesBrokenBy, violationsIn } from '../faults/check.ts';
import { trendsOf } from './gauges.ts';
import { RETENTION_MS, runSoak } from './run.ts';

const jobs = Number(process.env.SOAK_JOBS ?? 200_000);
const seed = Number(process.env.SOAK_SEED ?? 1);
const rounds = Math.max(2, Math.round(jobs / 6000));
/** A shorter life is all warm-up. */
const JUDGED_MS = 6 * RETENTION_MS;

const countsOf = (items, keyOf) =>
  Object.fromEntries([...groupBy(items, keyOf)].map(([key, some]) => [key, some.length]));

test(`${jobs} jobs of every kind keep every promise, and nothing grows`, { timeout: 600_000 + jobs * 50 }, async ({
  skip,
}) => {
  if (!process.env.SOAK_HAS_NAMESPACES)
    skip('it changes the network and the mounts, so run it with `npm run test:soak`');
  const evidence = await runSoak({ jobs, rounds, seed });
  const { done, seconds, events, archiveBytes } = evidence;
  const results = evidence.results.filter(({ metadata }) => 'kind' in metadata);
  const kinds = countsOf(
    results.filter(({ ok, metadata }) => ok || metadata.isForbidden),
    ({ metadata }) => metadata.kind,
  );
  const outcomes = countsOf(results, ({ outcome, error }) => [outcome, error?.code ?? []].flat().join(' '));
  // A worker that has been restarted takes minutes to get its share of the sessions, so only long lives are judged.
  const trends = trendsOf(evidence.series, Math.max(JUDGED_MS, seconds * 500));
  const totals = {
    allResults: evidence.results.length,
    events: events.length,
    bytesKeptAnEvent: archiveBytes / events.length,
  };
  console.info(JSON.stringify({ seconds, ...totals, ...done, outcomes, kinds }));
  if (trends.length > 0) console.table(trends);

  const violations = violationsIn(evidence);
  if (violations.length > 0) console.info(JSON.stringify(countsOf(violations, (each) => each.split(':')[0])));
  expect([violations.slice(0, 50), evidence.refusedByAcl, evidence.isAsSigned]).toEqual([[], [], true]);
  expect(trends.filter(({ isFlat }) => !isFlat)).toEqual([]);
  if (seconds * 1000 < 2 * JUDGED_MS) console.warn('SKIPPED: this run is too short to show whether anything grows');
  else
    expect(trends.map(({ name }) => name)).toEqual(expect.arrayContaining(['worker 2', 'notary', 'gateway', 'Redis']));

  // The faults did bite, and the fleet did its work all the same.
  expect(Math.min(...Object.values(done))).toBeGreaterThan(0);
  expect(Object.keys(kinds)).toHaveLength(10);
  expect(results.filter(({ ok }) => ok).length).toBeGreaterThan(jobs * 0.8);

  // The rules that only a soak uses can fail.
  const forbidden = results.find(({ metadata }) => metadata.isForbidden);
  const faulted = { ...results.find(({ ok }) => ok), ok: false, exitCode: 1, error: { code: 'unavailable' } };
  expect(
    promisesBrokenBy({ ...evidence, events: [], results: [{ ...forbidden, outcome: 'exited' }, faulted] }),
  ).toEqual(expect.arrayContaining(['denied', 'truthful']));
});
