// The steps that give a job the files by which it trusts its worker. With the public authorities they come to most of a
// megabyte, so they are encoded once, and belong to the template.
import { type SandboxPlan, sha256, TRUST_DIRECTORY } from '@execfleet/protocol';
import { type TrustFiles, trustFilesFor } from '../egress/inspection/trust-files.ts';
import { encodeSteps, type Step } from '../launcher/wire.ts';

export interface TrustSteps {
  encoded: string;
  sha256: string;
}

const known = new WeakMap<TrustFiles, TrustSteps>();

/** The same object for the same files. */
export function trustStepsFor({ egress }: SandboxPlan): TrustSteps | undefined {
  const files = trustFilesFor(egress);
  if (files && !known.has(files)) {
    const encoded = encodeSteps([
      ['mount', TRUST_DIRECTORY, 'tmpfs', 'mode=755,size=4m,nr_inodes=16'],
      ...[...files].map(([path, content]): Step => ['binary-file', path, content.toString('hex')]),
      ['seal', TRUST_DIRECTORY],
    ]);
    known.set(files, { encoded, sha256: sha256(encoded) });
  }
  return files && known.get(files);
}
