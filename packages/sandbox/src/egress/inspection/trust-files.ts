// What a job's programs read to trust the worker's authority. The job's variables name these files.
import { createHash, type X509Certificate } from 'node:crypto';
import { type EgressRules, inspectsAny, TRUST_FILES } from '@execfleet/protocol';
import { trustedRoots } from '../trusted-roots.ts';
import { workerAuthority } from './authority.ts';

/** By their paths in the sandbox. */
export type TrustFiles = ReadonlyMap<string, Buffer>;

const made = new Map<boolean, TrustFiles>();

export function trustFilesFor(rules: EgressRules | undefined): TrustFiles | undefined {
  if (!rules || !inspectsAny(rules)) return undefined;
  // If every host is inspected, the job meets no other authority, and is spared the time that loading them takes.
  const hasTunnels = rules.inspected !== true;
  const files = made.get(hasTunnels) ?? filesTrusting(hasTunnels ? trustedRoots() : []);
  made.set(hasTunnels, files);
  return files;
}

function filesTrusting(others: X509Certificate[]): TrustFiles {
  const { certificate } = workerAuthority();
  const all = [certificate, ...others];
  return new Map([
    [TRUST_FILES.authority, Buffer.from(certificate.toString())],
    [TRUST_FILES.bundle, Buffer.from(all.join(''))],
    [TRUST_FILES.javaStore, javaKeyStore(all)],
    [TRUST_FILES.aptConfig, Buffer.from(`Acquire::https::CaInfo "${TRUST_FILES.bundle}";\n`)],
    [TRUST_FILES.wgetConfig, Buffer.from(`ca_certificate = ${TRUST_FILES.bundle}\n`)],
  ]);
}

const JKS = { magic: 0xfeedfeed, version: 2, trustedEntry: 2, password: 'changeit', salt: 'Mighty Aphrodite' };

/** Java reads no PEM. JKS is the one format whose certificates every version of it reads without a password. */
function javaKeyStore(certificates: X509Certificate[]): Buffer {
  const number = (value: number, bytes = 4): Buffer => Buffer.from(value.toString(16).padStart(2 * bytes, '0'), 'hex');
  const text = (value: string): Buffer[] => [number(value.length, 2), Buffer.from(value)];
  const entries = certificates.flatMap(({ raw }, at) => [
    ...[number(JKS.trustedEntry), ...text(`authority-${at}`), number(Date.now(), 8)],
    ...[...text('X.509'), number(raw.length), raw],
  ]);
  const body = Buffer.concat([number(JKS.magic), number(JKS.version), number(certificates.length), ...entries]);
  const password = Buffer.from(JKS.password, 'utf16le').swap16();
  return Buffer.concat([body, createHash('sha1').update(password).update(JKS.salt).update(body).digest()]);
}
