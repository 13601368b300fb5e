// Validates a job and its result as the SDK does, and survives no fault.
import { randomUUID } from 'node:crypto';
import { checkAgainstToken, readUnverifiedClaims } from '@execfleet/policy/tokens';
import { canonicalJson, parseJobWithContents, readResult, type StoredResult, sha256 } from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import { type Address, openQueue } from './queue.ts';

export async function connect(address: Address) {
  const queue = await openQueue(address);
  const replyTo = queue.prefix + randomUUID();
  const claimsOf = ttlCache(readUnverifiedClaims);
  const waiting = new Map<string, { resolve(result: StoredResult): void; reject(error: unknown): void }>();
  let failure: Error | undefined;
  await queue.listen(replyTo, (message) => {
    const result = readResult(message, 'a result');
    waiting.get(result.id)?.resolve(result);
  });

  async function run(written: unknown, { token }: { token: string }): Promise<StoredResult> {
    if (failure) throw failure;
    const { job, contents } = parseJobWithContents(written);
    const claims = claimsOf(token);
    checkAgainstToken(job, claims);
    const [id, json, { sub: subject, jti: tokenId }] = [randomUUID(), canonicalJson(job), claims];
    const line = job.workspace ? `${job.workspace}:${subject}` : '';
    const inputs = Buffer.concat(contents).toString('base64');
    const payload = canonicalJson({ jobSha256: sha256(json), subject, tokenId });
    return new Promise<StoredResult>((resolve, reject) => {
      waiting.set(id, { resolve, reject });
      queue.call('admit', id, subject, line, payload, tokenId, json, token, inputs, replyTo).catch(reject);
    }).finally(() => waiting.delete(id));
  }

  function fail(error: Error): void {
    failure = error;
    for (const { reject } of waiting.values()) reject(error);
  }
  return { run, fail, close: queue.close };
}
