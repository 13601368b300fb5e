import { cosignersOf, describeShortfall, type Quorum, readUnverifiedCheckpoint } from '@execfleet/audit';
import { describeCosigners, type VerifyReport } from './verify-job.ts';

/** Adds the witnesses' part to a report on a log. They must have cosigned the largest checkpoint, which covers the rest. */
export function withQuorum(report: VerifyReport, notes: string[], quorum: Quorum | undefined): VerifyReport {
  if (!quorum) return report;
  const sizes = notes.map((note) => readUnverifiedCheckpoint(note).size);
  const largest = sizes.reduce((most, size) => Math.max(most, size), 0);
  const [witnesses = []] = notes
    .filter((_, at) => sizes[at] === largest)
    .map((note) => cosignersOf(note, quorum))
    .sort((one, other) => other.length - one.length);
  const problems =
    witnesses.length < quorum.needed
      ? [`the checkpoint of ${largest} events has ${describeShortfall(witnesses, quorum)}`]
      : [];
  return {
    ...report,
    witnesses,
    problems: [...report.problems, ...problems],
    summary: [...report.summary, ...describeCosigners(witnesses)],
  };
}
