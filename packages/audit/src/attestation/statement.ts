// An in-toto statement about a job's output files, with SLSA provenance as its predicate.
import {
  type AuditEvent,
  byName,
  canonicalJson,
  ExecfleetError,
  quote,
  type Receipt,
  readVerbatim,
  receiptSchema,
  resultDigest,
  type StoredResult,
} from '@execfleet/protocol';
import { z } from 'zod';
import { originalOf } from '../event-line.ts';
import type { ProvenJob } from '../receipt.ts';

const RECEIPT = 'receipt';

const carrierSchema = z.object({
  predicate: z.object({
    runDetails: z.object({ byproducts: z.array(z.object({ name: z.string(), content: z.string().optional() })) }),
  }),
});

/**
 * `proven` must come from checking this receipt and result together. The statement depends on nothing else, so a
 * verifier can make it again. It has only the digest of the result, whose output and metadata may be private.
 */
export function statementFor(receipt: Receipt, proven: ProvenJob, result: StoredResult): string {
  const { outcome, ok, exitCode, attempt, provenance } = result;
  const { sha256, subject, worker, capabilities, limits, isolation } = provenance;
  const outputs = Object.entries(result.files).map(([path, file]) => resource(path, file.sha256));
  if (outputs.length === 0) {
    throw new ExecfleetError(
      'invalid_args',
      `job ${quote(result.id)} brought back no files, so there is nothing to attest; name its outputs with \`collect\``,
    );
  }
  const inputs = Object.entries(sha256.files ?? {}).map(([path, digest]) => resource(path, digest, 'file'));
  return canonicalJson({
    _type: 'https://in-toto.io/Statement/v1',
    subject: outputs.sort(byName),
    predicateType: 'https://slsa.dev/provenance/v1',
    predicate: {
      buildDefinition: {
        buildType: 'urn:execfleet:job:v1',
        externalParameters: startOf(proven, result).payload.args,
        internalParameters: {
          ...{ subject, worker, attempt, capabilities, limits, isolation },
          ...{ jobSha256: sha256.job, policySha256: sha256.policy },
        },
        resolvedDependencies: [
          ...(sha256.image ? [resource(isolation?.image ?? 'image', sha256.image, 'image')] : []),
          ...(sha256.program ? [resource(provenance.program ?? 'program', sha256.program, 'program')] : []),
          ...(sha256.stdin ? [resource('stdin', sha256.stdin, 'stdin')] : []),
          ...inputs.sort(byName),
        ],
      },
      runDetails: {
        builder: { id: `urn:${proven.origin.replaceAll('/', ':')}` },
        metadata: { invocationId: proven.jobId, startedOn: provenance.startedAt, finishedOn: provenance.finishedAt },
        byproducts: [
          { ...resource('result', resultDigest(result)), annotations: { outcome, ok, exitCode } },
          ...(sha256.stdout ? [resource('stdout', sha256.stdout)] : []),
          ...(sha256.stderr ? [resource('stderr', sha256.stderr)] : []),
          {
            name: RECEIPT,
            mediaType: 'application/json',
            content: Buffer.from(canonicalJson(receipt)).toString('base64'),
          },
        ],
      },
    },
  });
}

/** The receipt that a statement carries, not yet verified. */
export function receiptIn(statement: string): Receipt {
  const { byproducts } = readVerbatim(carrierSchema, statement, "the attestation's statement").predicate.runDetails;
  const content = byproducts.find(({ name }) => name === RECEIPT)?.content ?? '';
  return readVerbatim(receiptSchema, Buffer.from(content, 'base64').toString(), "the attestation's receipt");
}

/** The event that has the command of the attempt which gave the result. */
function startOf({ events }: ProvenJob, { attempt, provenance }: StoredResult): AuditEvent {
  const [start, ...others] = events
    .map(originalOf)
    .filter(({ kind, payload }) => kind === 'tool.call.dispatched' && payload.attempt === attempt);
  const { jobSha256, worker } = start?.payload ?? {};
  if (start && others.length === 0 && jobSha256 === provenance.sha256.job && worker === provenance.worker) return start;
  throw new ExecfleetError(
    'not_verified',
    `the receipt does not record exactly one start of attempt ${attempt} that fits the result`,
  );
}

function resource(name: string, sha256: string, kind?: string) {
  return { name, digest: { sha256 }, ...(kind && { annotations: { kind } }) };
}
