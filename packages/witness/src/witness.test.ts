import { sign } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { checkQuorum, formatAddCheckpoint, formatVerifierKey, parseWitnessList, quorumOf } from '@execfleet/audit';
import fc from 'fast-check';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { entries, entry, NOTARY, newArchive, OTHER_SIGNER } from '../../../test/support/fixtures/archive.ts';
import { temporaryDirectory, temporaryFile } from '../../../test/support/host/temporary.ts';
import { signatureLine, signCheckpoint } from '../../audit/src/checkpoint.ts';
import { keyIdOf } from '../../audit/src/verifier-key.ts';
import { initWitness, startWitness } from './index.ts';

const log = pino({ level: 'silent' });

/** A log with checkpoints at 3, 6 and 9 events. Logs of different flavours share only the first three. */
async function logOf(flavour: string) {
  const { writer, reader } = newArchive();
  const notes = { 0: writer.state.checkpoint };
  for (const last of [3, 6, 9]) {
    await writer.stage(entries(last - 2, last).map((each) => (last === 3 ? each : entry(each.seq, { flavour }))));
    await writer.seal();
    notes[last] = writer.state.checkpoint;
  }
  const request = async (oldSize: number, size: number) =>
    formatAddCheckpoint({ oldSize, proof: await reader.consistency(oldSize, size), note: notes[size] });
  return { origin: writer.origin, notes, request };
}

async function setUp() {
  const [real, fork, directory] = [await logOf('real'), await logOf('fork'), temporaryDirectory()];
  const key = initWitness(directory, 'witness.example');
  const logsFile = temporaryFile('logs', `${formatVerifierKey('log', real.origin, NOTARY.publicKey)}\n`);
  async function start() {
    const { url, stop, reloadLogs } = await startWitness({ directory, logsFile, port: 0, log });
    onTestFinished(stop);
    async function send(body: string | Uint8Array | Promise<string>, headers = {}) {
      const response = await fetch(`${url}/add-checkpoint`, { method: 'POST', body: await body, headers });
      return { status: response.status, type: response.headers.get('content-type'), text: await response.text() };
    }
    return { url, stop, reloadLogs, send };
  }
  return { real, fork, directory, logsFile, key, start, ...(await start()) };
}

test('a witness cosigns a log that grows, and gives each refusal its status', async () => {
  const { real, fork, key, send } = await setUp();
  const signed = (origin: string, size: number, signer = NOTARY) =>
    `old 0\n\n${signCheckpoint({ origin, size, root: Buffer.alloc(32) }, signer.privateKey)}`;
  const statusOf = async (body: string | Promise<string>) => (await send(body)).status;
  expect(await statusOf(signed('another.example', 1))).toBe(404);
  expect(await statusOf(signed(real.origin, 1, OTHER_SIGNER))).toBe(403);
  expect(await statusOf((await real.request(0, 3)).replace('\n3\n', '\n4\n'))).toBe(403);
  expect(await statusOf(signed(real.origin, 0))).toBe(422);
  expect(await statusOf((await real.request(3, 6)).replace('old 3', 'old 0'))).toBe(422);
  expect(await statusOf(`old 4\n\n${real.notes[3]}`)).toBe(400);

  const quorum = quorumOf(parseWitnessList({ source: '', lines: [key] }));
  for (const [oldSize, size] of [
    [0, 0],
    [0, 3],
    [3, 6],
    [6, 6],
  ]) {
    const { text } = await send(real.request(oldSize, size));
    expect(checkQuorum(real.notes[size] + text, quorum)).toHaveLength(1);
  }
  expect(await send(fork.request(3, 9))).toEqual({ status: 409, type: 'text/x.tlog.size', text: '6\n' });
  expect(await send(fork.request(6, 6))).toMatchObject({ status: 422, text: expect.stringContaining('has forked') });
  expect([await statusOf(fork.request(6, 9)), await statusOf(`old 6\n\n${real.notes[9]}`)]).toEqual([422, 422]);
  expect(await statusOf(real.request(6, 9))).toBe(200);
});

test("a log whose origin is not its key's name is cosigned once the list says so", async () => {
  const { logsFile, key, reloadLogs, send } = await setUp();
  const [name, body] = ['key.example', `a tree - 7\n1\n${Buffer.alloc(32).toString('base64')}\nan extension\n`];
  const signature = sign(null, Buffer.from(body), OTHER_SIGNER.privateKey);
  const note = `${body}\n${signatureLine(name, keyIdOf('log', name, OTHER_SIGNER.publicKey), signature)}`;
  appendFileSync(logsFile, `${formatVerifierKey('log', name, OTHER_SIGNER.publicKey)} origin`);
  expect(reloadLogs).toThrow('line 2: only a comment');
  expect((await send(`old 0\n\n${note}`)).status).toBe(404);
  appendFileSync(logsFile, ' a tree - 7 # theirs\r\n');
  reloadLogs();
  const { text } = await send(`old 0\n\n${note}`);
  expect(checkQuorum(note + text, quorumOf(parseWitnessList({ source: '', lines: [key] })))).toHaveLength(1);
});

test('a witness that was never made says how to make one, before it asks for a list of logs', async () => {
  const directory = temporaryDirectory();
  await expect(startWitness({ directory, logsFile: `${directory}/logs`, log })).rejects.toThrow('witness init');
});

test('of two branches that are sent at once, only one is cosigned', async () => {
  const { real, fork, send } = await setUp();
  await send(real.request(0, 3));
  const requests = await Promise.all([6, 9, 6, 9].flatMap((size) => [real.request(3, size), fork.request(3, size)]));
  const answers = await Promise.all(requests.map((body) => send(body)));
  expect(answers.map(({ status }) => status).sort()).toEqual([200, ...Array(7).fill(409)]);
});

test('a witness that cannot remember signs nothing', async () => {
  const { real, directory, key, send, start, stop } = await setUp();
  mkdirSync(`${directory}/state.json.new`);
  expect(await send(real.request(0, 3))).toMatchObject({ status: 503, text: expect.not.stringContaining('—') });
  rmSync(`${directory}/state.json.new`, { recursive: true });
  expect(await send(real.request(0, 3))).toMatchObject({ status: 200 });
  expect(initWitness(directory, 'witness.example')).toBe(key);
  expect(() => initWitness(directory, 'another')).toThrow('already has the witness');
  await expect(start()).rejects.toThrow('already running');
  rmSync(`${directory}/lock`);
  await expect(start()).rejects.toThrow('already running');

  await stop();
  writeFileSync(`${directory}/state.json`, '{"v":1,"name":"witness.example","checkpoints":["cut sh');
  await expect(start()).rejects.toThrow('state.json is damaged');
  rmSync(`${directory}/state.json`);
  await expect(start()).rejects.toThrow('state.json is missing');
  expect(() => initWitness(directory, 'witness.example')).toThrow('state.json is missing');
});

test('malformed requests are refused, and leave the witness as it was', async () => {
  const { real, url, send } = await setUp();
  await send(real.request(0, 3));
  const good = await real.request(3, 6);
  const hash = `${Buffer.alloc(32).toString('base64')}\n`;
  const malformed = [
    ...['', '\n\n', 'old 3\n\n', good.slice(0, -1), good.replaceAll('\n', '\r\n'), `\ufeff${good}`, `${good}\0\n`],
    ...['03', '-1', '3.0', '', '9'.repeat(30)].map((size) => good.replace('old 3', `old ${size}`)),
    ...[hash.repeat(64), 'AAAA\n'].map((proof) => good.replace('\n', `\n${proof}`)),
    ...['— a AAAA\n'.repeat(101), '\n'.repeat(60_000), 'x'.repeat(2 ** 20)].map((more) => good + more),
    Buffer.concat([Buffer.from(good), Buffer.from([0xff, 0x0a])]),
  ];
  for (const body of malformed) expect((await send(body)).status, String(body).slice(0, 300)).toBe(400);
  expect((await send(good, { 'content-type': ';' })).status).toBe(400);

  const bytes = Buffer.from(good);
  for (const [at, flip] of fc.sample(fc.tuple(fc.nat(bytes.length - 1), fc.integer({ min: 1, max: 255 })), 150)) {
    const changed = Buffer.from(bytes);
    changed[at] ^= flip;
    expect([400, 403, 404, 409, 422], `byte ${at} ^ ${flip}`).toContain((await send(changed)).status);
  }

  const head = 'POST /add-checkpoint HTTP/1.1\r\nHost: w\r\n';
  const broken = [
    '\0\xff\x16\x03\x01',
    'GET /%zz/checkpoint HTTP/1.1\r\nHost: w\r\n\r\n',
    'CONNECT w:1 HTTP/1.1\r\n\r\n',
    `${head}Content-Length: 500\r\n\r\nold 3`,
    `${head}Content-Length: 99999999999\r\n\r\n`,
    `${head}Transfer-Encoding: chunked\r\n\r\nzz\r\n`,
    `${head}X: ${'x'.repeat(100_000)}\r\n\r\n`,
    `${head}Content-Length: 0\r\n\r\n`.repeat(200),
  ];
  const open = () =>
    connect(Number(new URL(url).port), '127.0.0.1')
      .on('error', () => {})
      .resume();
  await Promise.all(broken.map((text) => new Promise((closed) => open().on('close', closed).end(text))));
  const stalled = open();
  onTestFinished(() => void stalled.destroy());
  await once(stalled, 'connect');
  stalled.write(`${head}Content-Length: 500\r\n\r\n`);
  expect((await send(good, { 'content-type': 'application/json' })).status).toBe(200);
});
