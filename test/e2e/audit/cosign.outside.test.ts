import { createHash, createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { signEnvelope } from '@execfleet/audit';
import { execa } from 'execa';
import { attest, createKeys, verifyAttestation } from 'execfleet';
import { expect, test } from 'vitest';
import { writeImage } from '../../support/fixtures/images.ts';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { witnessProcess } from '../../support/fleet/witness.ts';
import { temporaryDirectory, temporaryFile } from '../../support/host/temporary.ts';

/** `npm run test:cosign` fetches the program, and names it here. */
const { COSIGN } = process.env;

const BUILD = {
  shell: 'read word <in.txt; echo "$word" >a.txt; echo "$word$word" >b.txt; echo "private-$word"',
  files: { 'in.txt': 'hello\n' },
  stdin: 'unread',
  collect: ['a.txt', 'b.txt'],
};

const digest = (text: string) => ({ sha256: createHash('sha256').update(text).digest('hex') });
const saved = (value: unknown) => temporaryFile('saved', typeof value === 'string' ? value : JSON.stringify(value));
const statementIn = ({ payload }) => Buffer.from(payload, 'base64').toString();

/** In a network namespace of its own, so that cosign could not reach anything if it tried. */
function cosign(attestation: object, key: string, content: string) {
  if (!COSIGN) throw new Error('COSIGN must name the program; `npm run test:cosign` does that');
  const flags = [
    '--key',
    key,
    '--signature',
    saved(attestation),
    '--type',
    'slsaprovenance1',
    '--insecure-ignore-tlog',
  ];
  return execa('unshare', ['--map-root-user', '--net', COSIGN, 'verify-blob-attestation', ...flags, saved(content)], {
    env: { HOME: temporaryDirectory() },
    reject: false,
  });
}

const VERIFIED = { exitCode: 0, stderr: expect.stringContaining('Verified OK') };
const refused = (why: RegExp) => ({ exitCode: 1, stderr: expect.stringMatching(why) });

test("cosign verifies a job's output files offline, and no other file, statement or key", async () => {
  const [dir, image] = [temporaryDirectory(), writeImage(temporaryDirectory())];
  const { cli } = commandLine(dir);
  createKeys(`${dir}/notary`, 'notary');
  const witness = await witnessProcess('witness.example', (await cli(['audit', 'verifier-key'])).stdout);
  const witnessed = ['--witnesses', saved(witness.key)];
  const fleet = await localFleet({ dir, image: image.source, gateway: {}, witnesses: [witness.line] });
  const result = await fleet.run(BUILD);
  const inToto = (...args: string[]) => cli(['audit', 'receipt', '--format', 'in-toto', ...witnessed, ...args]);
  const printed = await inToto(result.id);
  const key = `${dir}/attester/attester.pub`;
  expect(printed).toMatchObject({ exitCode: 0, stderr: expect.stringContaining(key) });

  const attestation = JSON.parse(printed.stdout);
  const statement = statementIn(attestation);
  const { subject, predicate } = JSON.parse(statement);
  expect(subject).toEqual([
    { name: 'a.txt', digest: digest('hello\n') },
    { name: 'b.txt', digest: digest('hellohello\n') },
  ]);
  expect(predicate.buildDefinition.externalParameters.argv.at(-1)).toBe(BUILD.shell);
  expect(predicate.buildDefinition.resolvedDependencies).toMatchObject([
    { digest: { sha256: image.sha256 }, annotations: { kind: 'image' } },
    { annotations: { kind: 'program' } },
    { name: 'stdin', digest: digest('unread') },
    { name: 'in.txt', digest: digest('hello\n') },
  ]);
  expect(statement).not.toContain('private-hello');

  const lie = statement.replace(digest('hellohello\n').sha256, digest('other').sha256);
  const edited = { ...attestation, payload: Buffer.from(lie).toString('base64') };
  expect(
    await Promise.all([
      cosign(attestation, key, 'hello\n'),
      cosign(attestation, key, 'hellohello\n'),
      cosign(attestation, key, 'other'),
      cosign(edited, key, 'other'),
      cosign(attestation, `${dir}/notary/notary.pub`, 'hello\n'),
    ]),
  ).toMatchObject([VERIFIED, VERIFIED, refused(/no matching subject/), refused(/signature/), refused(/signature/)]);

  // cosign believes an attester who lies. The receipt and the result give that attester away.
  const signedLie = signEnvelope(lie, createPrivateKey(readFileSync(`${dir}/attester/attester.key`)));
  const verify = (envelope: object, ...args: string[]) =>
    cli(['audit', 'verify', '--attestation', saved(envelope), '--result', saved(result), ...args]);
  const says = (exitCode: number, text: string) => ({ exitCode, stdout: expect.stringContaining(text) });
  expect(
    await Promise.all([
      cosign(signedLie, key, 'other'),
      verify(signedLie),
      verify(edited),
      verify(attestation, ...witnessed),
    ]),
  ).toMatchObject([
    VERIFIED,
    says(1, 'does not say what'),
    says(1, 'has been changed'),
    says(0, 'witnessed: witness.example'),
  ]);

  const ways = await Promise.all([
    inToto('--url', fleet.url, result.id),
    inToto('--archive', '--result', saved(result), result.id),
  ]);
  for (const { stdout } of ways) expect(JSON.parse(statementIn(JSON.parse(stdout))).subject).toEqual(subject);
});

test('the SDK attests files that were collected as blobs, and only what the receipt bears out', async () => {
  const fleet = await localFleet();
  const { signingKey, publicKey } = createKeys(temporaryDirectory(), 'release');
  const checks = { notaryKey: `${fleet.dir}/notary/notary.pub`, workerKeys: `${fleet.dir}/workers` };
  const result = await fleet.run({ ...BUILD, collectTo: 'blobs' });
  const fileless = await fleet.run({ argv: ['true'] });
  const [receipt, other] = await Promise.all([result.id, fileless.id].map(fleet.receipt));

  const attestation = attest(receipt, result, { signingKey, ...checks });
  expect(await cosign(attestation, publicKey, 'hello\n')).toMatchObject(VERIFIED);
  expect(verifyAttestation(attestation, result, { attesterKey: publicKey, ...checks }).jobId).toBe(result.id);

  const attesting =
    (proof, ended, more = {}) =>
    () =>
      attest(proof, ended, { signingKey, ...checks, ...more });
  const swapped = { ...result, files: { 'a.txt': { ...result.files['a.txt'], ...digest('other') } } };
  const withoutStart = { ...receipt, events: receipt.events.filter(({ event }) => !event.includes('dispatched')) };
  expect(attesting(receipt, swapped)).toThrow('the result is not the one');
  expect(attesting(other, result)).toThrow('the result is not the one');
  expect(attesting(withoutStart, result)).toThrow('exactly one start');
  expect(attesting(receipt, result, { workerKeys: publicKey })).toThrow("not among the workers' keys");
  expect(attesting(other, fileless)).toThrow('brought back no files');
});
