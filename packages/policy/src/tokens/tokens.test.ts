import { createPublicKey, generateKeyPairSync } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { SignJWT, UnsecuredJWT } from 'jose';
import { afterEach, expect, test, vi } from 'vitest';
import { claimsWith } from '../../../../test/support/fixtures/claims.ts';
import { temporaryDirectory, temporaryFile } from '../../../../test/support/host/temporary.ts';
import { createKeys, createTokenVerifier, DEFAULT_GRANTS, issueToken, loadPublicKeys } from '../index.ts';

const [issuer, nextIssuer, stranger] = [1, 2, 3].map(() => generateKeyPairSync('ed25519'));
const verifier = () => createTokenVerifier({ publicKeys: [issuer.publicKey, nextIssuer.publicKey] }, 'default');
const sign = (claims: object) =>
  new SignJWT({ ...claimsWith(), ...claims }).setProtectedHeader({ alg: 'EdDSA' }).sign(issuer.privateKey);

afterEach(() => vi.useRealTimers());

test('by default a token lasts an hour, and grants Exec and the usual paths but no capability', async () => {
  vi.useFakeTimers({ now: 1_000_000, toFake: ['Date'] });
  expect(await verifier().verify(await issueToken(issuer.privateKey, { subject: 'grader' }))).toEqual({
    jti: expect.any(String),
    ...{ sub: 'grader', aud: 'default', exp: 4600, caps: [], tools: ['Exec'], fs: DEFAULT_GRANTS },
  });
});

test('any of the trusted keys will do, so that keys can rotate', async () => {
  const token = await issueToken(nextIssuer.privateKey, { subject: 'a', limits: { memoryBytes: '64m' } });
  expect((await verifier().verify(token)).limits).toEqual({ memoryBytes: 67_108_864 });
});

test.each<[string, () => Promise<string> | string, RegExp]>([
  ['signed by a stranger', () => issueToken(stranger.privateKey, { subject: 'a' }), /not signed by a trusted key/],
  ['unsigned', () => new UnsecuredJWT(claimsWith()).encode(), /no EdDSA signature/],
  [
    'signed with the public key as an HMAC secret',
    () =>
      new SignJWT(claimsWith())
        .setProtectedHeader({ alg: 'HS256' })
        .sign(issuer.publicKey.export({ type: 'spki', format: 'der' })),
    /no EdDSA signature/,
  ],
  [
    "given another token's signature",
    async () => (await sign({ sub: 'admin' })).replace(/[^.]*$/, (await sign({})).split('.')[2]),
    /not signed by a trusted key/,
  ],
  ['expired', () => sign({ exp: 60 }), /expired at 1970-01-01T00:01:00/],
  ['not valid yet', () => sign({ nbf: 3_999_999_999 }), /nbf/],
  ['without an expiry', () => sign({ exp: undefined }), /exp is required/],
  ['for another namespace', () => sign({ aud: 'staging' }), /for the namespace "staging", not "default"/],
  ['with an unknown capability', () => sign({ caps: ['Root'] }), /caps\[0\] must be one of/],
  [
    'with a relative grant',
    () => sign({ fs: [{ prefix: 'usr', mode: 'r' }] }),
    /fs\[0\].prefix must be an absolute path/,
  ],
  ['that is no JWT', () => 'tok_abc', /is incomplete, or is not an execfleet token/],
  ['that is huge', () => 'x'.repeat(20_000), /longer than/],
])('a token %s is refused', async (_, make, message) => {
  await expect(verifier().verify(await make())).rejects.toMatchObject({
    code: 'unauthenticated',
    message: expect.stringMatching(message),
  });
});

test('a token that was verified before is still refused once it has expired', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const [tokens, token] = [verifier(), await issueToken(issuer.privateKey, { subject: 'a', ttl: '1m' })];
  await tokens.verify(token);
  vi.advanceTimersByTime(61_000);
  await expect(tokens.verify(token)).rejects.toThrow('expired');
});

test('a bad request for a token names its field', async () => {
  await expect(issueToken(issuer.privateKey, { subject: 'a\nb' })).rejects.toThrow(
    /^subject must be text without control/,
  );
  await expect(issueToken(issuer.privateKey, { subject: 'a', ttl: 'soon' })).rejects.toThrow(/^ttl must be/);
});

test('keys are written for their owner alone, and never replaced', async () => {
  const directory = temporaryDirectory();
  const { signingKey } = createKeys(directory);
  createKeys(directory, 'next');
  expect(statSync(signingKey).mode & 0o777).toBe(0o600);
  expect(() => createKeys(directory)).toThrow('already exists');
  expect(() => createKeys(directory, '../elsewhere')).toThrow("a key's name");

  const keys = loadPublicKeys(directory);
  expect(keys).toHaveLength(2);
  expect(
    await createTokenVerifier({ publicKeys: keys }, 'default').verify(await issueToken(signingKey, { subject: 'a' })),
  ).toMatchObject({ sub: 'a' });
});

test('key files read the same after a Windows editor has saved them', async () => {
  const files = createKeys(temporaryDirectory());
  const original = createPublicKey(readFileSync(files.publicKey));
  for (const file of Object.values(files))
    writeFileSync(file, `\ufeff\r\n${readFileSync(file, 'utf8').trim().replaceAll('\n', '\r\n')}`);
  expect(loadPublicKeys(files.publicKey)[0].equals(original)).toBe(true);
  await createTokenVerifier({ publicKeys: [original] }, 'default').verify(
    await issueToken(files.signingKey, { subject: 'a' }),
  );
});

test('a worker is not given a private key, a key of another kind, or none', () => {
  const otherKind = generateKeyPairSync('ec', { namedCurve: 'P-256' }).publicKey.export({
    type: 'spki',
    format: 'pem',
  });
  expect(() => loadPublicKeys(createKeys(temporaryDirectory()).signingKey)).toThrow('holds a private key');
  expect(() => loadPublicKeys(temporaryFile('a.pub', otherKind))).toThrow('not an Ed25519 public key');
  expect(() => loadPublicKeys(temporaryDirectory())).toThrow('no *.pub file');
});
