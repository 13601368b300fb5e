import { attestationSchema, type Cosigner, originalOf, type ProvenJob } from '@execfleet/audit';
import {
  type AuditEvent,
  ExecfleetError,
  isPlainObject,
  readUnambiguous,
  receiptSchema,
  resultSchema,
  type StoredResult,
} from '@execfleet/protocol';
import { verifyAttestation, verifyReceipt, verifyResult } from '@execfleet/sdk';
import { attesterDirectory, type Settings, workerKeyDirectory } from '@execfleet/sdk/settings';
import type { z } from 'zod';
import { notaryPublicKeyOf, workerKeysOf } from '../../flags/settings.ts';
import { witnessOptionsOf } from '../../flags/witness-flags.ts';
import { readInput } from '../../input/input-file.ts';

/** `summary` is the text for a person, and applies only if there are no problems. Other fields go into --json. */
export interface VerifyReport extends Record<string, unknown> {
  problems: string[];
  summary: string[];
}

/** The outcomes that a job can have without any worker finishing it. Such a result has no signature. */
const UNSIGNED_OUTCOMES: StoredResult['outcome'][] = ['cancelled', 'expired', 'denied', 'worker_lost', 'failed'];

export interface JobFiles {
  receipt?: string;
  attestation?: string;
  result?: string;
}

export async function verifyJob(files: JobFiles, settings: Settings): Promise<VerifyReport> {
  const result = files.result === undefined ? undefined : await readResultFile(files.result);
  const proven = await verifyProof(files, result, settings);
  const workerKeys = workerKeysOf(settings);
  if (!proven) {
    const signedBy = verifyResult(result as StoredResult, workerKeys ?? workerKeyDirectory(settings.dir));
    return { problems: [], signedBy, summary: [`verified: the worker with the key ${signedBy} signed this result`] };
  }

  const summary = [
    `verified: ${proven.events.length} events of job ${proven.jobId} are in ${proven.origin}`,
    ...proven.events.flatMap(explain),
    ...describeCosigners(proven.witnesses),
    ...(files.attestation === undefined ? [] : ['the attestation says what the receipt and the result say']),
  ];
  if (!result) return { problems: [], ...proven, summary };

  const needsNone =
    !result.provenance.signature && UNSIGNED_OUTCOMES.includes(result.outcome) && result.stdout + result.stderr === '';
  const signedBy = workerKeys !== undefined && !needsNone ? verifyResult(result, workerKeys) : null;
  const unchecked = needsNone
    ? 'no worker signed it, as none saw the job out'
    : "its worker's signature was NOT checked, for want of --worker-public-keys";
  summary.push(
    `the result is the one recorded; ${signedBy ? `the worker with the key ${signedBy} signed it` : unchecked}`,
  );
  return { problems: [], ...proven, signedBy, summary };
}

export function readResultFile(file: string): Promise<StoredResult> {
  return readDocument(resultSchema, file, 'result');
}

export function describeCosigners(cosigners: Cosigner[] = []): string[] {
  return cosigners.map(({ name, time }) => `witnessed: ${name} cosigned the checkpoint at ${time}`);
}

/** Undefined if there is neither a receipt nor an attestation. */
async function verifyProof(
  { receipt, attestation }: JobFiles,
  result: StoredResult | undefined,
  settings: Settings,
): Promise<ProvenJob | undefined> {
  const [notaryKey, witnessing] = [notaryPublicKeyOf(settings), witnessOptionsOf(settings)];
  if (receipt !== undefined)
    return verifyReceipt(await readDocument(receiptSchema, receipt, 'receipt'), notaryKey, result, witnessing);
  if (attestation === undefined) return undefined;
  if (!result) throw new ExecfleetError('invalid_args', "--attestation needs the job's result, from --result");
  const attesterKey = settings.attesterPublicKey ?? attesterDirectory(settings.dir);
  const envelope = await readDocument(attestationSchema, attestation, 'attestation');
  return verifyAttestation(envelope, result, { attesterKey, notaryKey, ...witnessing });
}

async function readDocument<Schema extends z.ZodType>(
  schema: Schema,
  file: string,
  what: string,
): Promise<z.output<Schema>> {
  const text = await readInput(file, `${/^[aeiou]/.test(what) ? 'an' : 'a'} ${what}`);
  return readUnambiguous(schema, text, `the ${what} in ${file}`);
}

function explain(event: AuditEvent): string[] {
  const { time, kind, payload } = originalOf(event);
  const place = `event ${event.seq}${kind === event.kind ? '' : ', salvaged after a break'}`;
  const { args, error } = payload;
  const facts = {
    ...(isPlainObject(args) && {
      command: args.argv,
      [args.truncated ? 'cut short; sha256' : 'cwd']: args.truncated ? args.sha256 : args.cwd,
    }),
    ...(kind.startsWith('tool.call') && {
      subject: payload.subject,
      token: payload.tokenId,
      policy: payload.policySha256,
      worker: payload.worker,
    }),
    ...{
      host: payload.host,
      outcome: payload.outcome,
      'exit code': payload.exitCode,
      error: isPlainObject(error) ? error.code : payload.errorCode,
    },
  };
  const known = Object.entries(facts).filter(([, value]) => value !== undefined && value !== null);
  return [
    `  ${time}  ${kind} (${place})`,
    ...known.map(([name, value]) => `      ${name}: ${typeof value === 'string' ? value : JSON.stringify(value)}`),
  ];
}
