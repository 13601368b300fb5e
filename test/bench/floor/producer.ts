// Validates a job as the SDK does. It takes the result as it comes, and survives no fault.
import { randomUUID } from 'node:crypto';
import { checkAgainstToken, readUnverifiedClaims } from '@execfleet/policy/tokens';
import { type Claims, canonicalJson, parseJobWithContents, type StoredResult, sha256 } from '@execfleet/protocol';
import { type Address, openQueue } from './queue.ts';

export async function connect(address: Address) {
  const queue = await openQueue(address);
  const replyTo = queue.prefix + randomUUID();
  const waiting = new Map<string, (result: StoredResult | Promise<never>) => void>();
  let failure: Error | undefined;
  const knownClaims = new Map<string, Claims>();
  await queue.listen(replyTo, (message) => waiting.get(message.slice(0, 36))?.(JSON.parse(message.slice(36))));

  async function run(written: unknown, { token }: { token: string }): Promise<StoredResult> {
    if (failure) throw failure;
    const { job, contents } = parseJobWithContents(written);
    const claims = knownClaims.get(token) ?? readUnverifiedClaims(token);
    knownClaims.set(token, claims);
    checkAgainstToken(job, claims);
    const [id, json, { sub: subject, jti: tokenId }] = [randomUUID(), canonicalJson(job), claims];
    const inputs = Buffer.concat(contents).toString('base64');
    const record = JSON.stringify({ id, subject, job: json, token, replyTo, inputs, submittedAt: Date.now() });
    const payload = canonicalJson({ jobSha256: sha256(json), subject, tokenId });
    const result = new Promise<StoredResult>((resolve) => waiting.set(id, resolve));
    const sent = queue.call(
      'admit',
      id,
      subject,
      job.workspace ? `${job.workspace}:${subject}` : '',
      payload,
      tokenId,
      record,
    );
    return (await Promise.all([result, sent]).finally(() => waiting.delete(id)))[0];
  }

  function fail(error: Error): void {
    failure = error;
    for (const resolve of waiting.values()) resolve(Promise.reject(error));
  }
  return { run, fail, close: queue.close };
}
