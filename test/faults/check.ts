import { ofTheStore } from './blobs/check.ts';
import { ofE2b } from './e2b.ts';
import { ofEgress } from './egress.ts';
import { ofJobList } from './job-list.ts';
import { ofOrchestration } from './orchestration.ts';
import type { Evidence } from './run.ts';
import { ofSessions } from './sessions.ts';

/** Every way in which the evidence breaks a promise, each starting with the name of that promise. */
export function violationsIn(evidence: Evidence): string[] {
  return [
    ...ofResults(evidence),
    ...ofRuns(evidence),
    ...ofTheLog(evidence),
    ...ofTheWitness(evidence),
    ...ofTheQuietTenant(evidence),
    ...ofTheStore(evidence),
    ...ofSessions(evidence),
    ...ofE2b(evidence),
    ...ofEgress(evidence),
    ...ofOrchestration(evidence),
    ...ofJobList(evidence),
    ...evidence.leftovers.map((each) => `left behind: ${each}`),
  ];
}

export const promisesBrokenBy = (evidence: Evidence) => violationsIn(evidence).map((each) => each.split(':')[0]);

function* ofResults({ accepted, results, events, marks, imageSha256 }: Evidence) {
  const byId = groupBy(results, ({ id }) => id);
  const finishes = groupBy(events, ({ kind, jobId }) => (kind === 'job.finished' ? jobId : null));
  const submitted = events.flatMap(({ kind, jobId }) => (kind === 'job.submitted' ? [jobId] : []));
  for (const id of new Set([...accepted.map(({ id }) => id), ...submitted, ...byId.keys()])) {
    const counts = [byId.get(id)?.length ?? 0, finishes.get(id)?.length ?? 0];
    if (counts.every((count) => count === 1)) continue;
    // Enough to tell whether a worker, Redis or the reader is at fault.
    const stored = byId
      .get(id)
      ?.map(({ seq, attempt, outcome, provenance }) => [seq, attempt, outcome, provenance.finishedAt]);
    yield `one result: ${id} has ${counts[0]}, and ${counts[1]} events for it: ${JSON.stringify([stored, finishes.get(id)])}`;
  }
  // Only the producers' jobs and the long ones leave marks.
  const numbered = results.filter(({ metadata }) => 'number' in metadata);
  for (const [number, same] of groupBy(numbered, ({ metadata }) => metadata.number)) {
    if (new Set(same.map(({ id }) => id)).size > 1) yield `one job: number ${number} was queued ${same.length} times`;
  }
  const marked = new Set(marks.map(({ number }) => number));
  for (const { id, ok, outcome, exitCode, error, stdout, metadata, provenance, steps = [] } of numbered) {
    if (metadata.isForbidden) {
      if (marked.has(metadata.number) || outcome !== 'denied') yield `denied: ${id} asks too much, and is ${outcome}`;
      continue;
    }
    if (ok && steps.filter((step) => step.ok).length !== (metadata.steps ?? 0))
      yield `steps: ${id} is ok, and not all its steps are`;
    if (steps.some(({ matched }) => matched === false)) yield `steps: a fault is reported as a wrong answer of ${id}`;
    if (ok && provenance.sha256.image !== (metadata.image && imageSha256))
      yield `images: ${id} ran in ${provenance.sha256.image}`;
    const isTrue = ok
      ? marked.has(metadata.number) && (steps[0]?.stdout ?? stdout) === String(metadata.number)
      : outcome === 'worker_lost' || (!exitCode && metadata.mayMeet?.includes(error?.code));
    if (!isTrue)
      yield `truthful: ${id} is ${outcome} with ${exitCode}, ${JSON.stringify(error)} and the output "${stdout}"`;
  }
}

function* ofRuns({ results, events, marks, zones, caps }: Evidence) {
  const resultsOf = groupBy(results, ({ metadata }) => metadata.number);
  const starts = groupBy(events, ({ kind, jobId }) => (kind === 'tool.call.dispatched' ? jobId : null));
  for (const [number, runs] of groupBy(marks, ({ number }) => number)) {
    const [result] = resultsOf.get(number) ?? [];
    const allowed = 1 + (result?.metadata.retries ?? 0);
    if (runs.length > allowed)
      yield `no second run: number ${number} ran ${runs.length} times, with leave for ${allowed}`;
    for (const [index, run] of runs.entries()) {
      const recordedAt = Date.parse(starts.get(result?.id)?.[index]?.time);
      if (!(recordedAt <= run.time)) yield `recorded: run ${index + 1} of number ${number} had no event before it`;
      const zone = result?.metadata.zone;
      if (zone && zone !== zones[run.worker]) yield `pools: number ${number} ran outside the zone ${zone}`;
      if (!run.alone) yield `no overlap: two attempts of number ${number} were alive at once`;
      for (const [name, cap] of Object.entries(result?.metadata.session ? {} : caps)) {
        if (run[name] > cap) yield `caps: ${run[name]} were running against the ${name} cap of ${cap}`;
      }
    }
  }
  if (events.some(({ seq }, index) => seq !== index + 1)) yield 'recorded: the audit stream has a gap';
}

function* ofTheLog({ verdicts, events, provenance, results }: Evidence) {
  for (const { problems, sealed } of verdicts) {
    yield* problems.map((problem: string) => `sealed: ${problem}`);
    if (sealed !== events.length) yield `sealed: ${sealed} of ${events.length} events were`;
  }
  const [logged, ended] = [provenance.map(({ jobId }) => jobId), results.map(({ id }) => id)];
  if (logged.join() !== ended.join())
    yield `sealed: the provenance log's ${logged.length} lines are not those of the ${ended.length} results`;
}

function* ofTheWitness({ verdicts, witnessSizes, witnessConflicts }: Evidence) {
  if (verdicts[0].witnesses?.length !== 1) yield 'witnessed: the whole log has no cosignature';
  for (const { beforeKill, afterKill } of witnessSizes) {
    if (afterKill < beforeKill) yield `witnessed: a crash took the witness from ${beforeKill} events to ${afterKill}`;
  }
  yield* witnessConflicts.map((line) => `witnessed: ${line}`);
}

function* ofTheQuietTenant({ quiet }: Evidence) {
  for (const { id, wanted, refusal, result } of quiet) {
    if (!result) yield `no harm: a quiet job was refused: ${refusal}`;
    else if (!result.ok || result.stdout !== wanted)
      yield `no harm: the quiet job ${id} is ${result.outcome}, with ${JSON.stringify(result.error ?? result.stdout)}`;
  }
}

export function groupBy<Item>(items: Item[], keyOf: (item: Item) => unknown): Map<unknown, Item[]> {
  const groups = new Map<unknown, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(item);
  }
  return groups;
}
