// Other projects' test vectors, which are not kept here. VECTORS_DIR names a directory with rfc6962/ and rfc8785/.
import { readdirSync, readFileSync } from 'node:fs';
import { provesConsistency, provesInclusion } from '@execfleet/audit';
import { canonicalJson } from '@execfleet/protocol';
import { beforeEach, expect, test } from 'vitest';

const root = process.env.VECTORS_DIR;
const bytes = (base64: string | null) => Buffer.from(base64 ?? '', 'base64');

beforeEach(({ skip }) => skip(root === undefined, 'VECTORS_DIR is not set'));

test("the verifier agrees with all 196 of transparency-dev's Merkle proofs", () => {
  const names = readdirSync(`${root}/rfc6962`, { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('.json'),
  );
  const disagreements = names.filter((name) => {
    const vector = JSON.parse(readFileSync(`${root}/rfc6962/${name}`, 'utf8'));
    const proof = (vector.proof ?? []).map(bytes);
    const holds = name.startsWith('inclusion')
      ? provesInclusion(
          bytes(vector.leafHash),
          vector.leafIdx,
          { size: vector.treeSize, root: bytes(vector.root) },
          proof,
        )
      : provesConsistency(
          { size: vector.size1, root: bytes(vector.root1) },
          { size: vector.size2, root: bytes(vector.root2) },
          proof,
        );
    return holds === vector.wantErr;
  });
  expect([names.length, disagreements]).toEqual([196, []]);
});

test('the encoding agrees with all 6 of the canonical JSON vectors', () => {
  const names = readdirSync(`${root}/rfc8785/input`);
  const read = (side: string) => names.map((name) => readFileSync(`${root}/rfc8785/${side}/${name}`, 'utf8'));
  expect([names.length, read('input').map((text) => canonicalJson(JSON.parse(text)))]).toEqual([6, read('output')]);
});
