import type { ServerResponse } from 'node:http';
import {
  cosignersOf,
  parseAddCheckpoint,
  parseWitnessList,
  quorumOf,
  readUnverifiedCheckpoint,
} from '@execfleet/audit';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { entry, newArchive } from '../../../../test/support/fixtures/archive.ts';
import { witnessKey } from '../../../../test/support/fixtures/witnesses.ts';
import { mockSite } from '../../../../test/support/servers/servers.ts';
import { WitnessClient } from './witness-client.ts';
import { startWitnessing } from './witnessing.ts';

type Behaviour = (response: ServerResponse, line: string, request: { oldSize: number; size: number }) => unknown;

const honest: Behaviour = (response, line) => response.end(line);

async function mockWitness(name: string, behave: Behaviour): Promise<string> {
  const { key, lineFor } = witnessKey(name);
  const { url } = await mockSite((_, response, body) => {
    if (body === '') return;
    const { oldSize, note } = parseAddCheckpoint(Buffer.from(body));
    behave(response, lineFor(note), { oldSize, size: readUnverifiedCheckpoint(note).size });
  });
  return `${key} ${url}`;
}

async function notaryWith(behaviours: Record<string, Behaviour>) {
  const lines = await Promise.all(Object.entries(behaviours).map((each) => mockWitness(...each)));
  const witnesses = parseWitnessList({ source: '', lines });
  const { directory, writer, reader: archive } = newArchive();
  const logged: Record<string, string> = {};
  const log = pino({}, { write: (line) => Object.assign(logged, { [JSON.parse(line).witness]: line }) });
  async function seal() {
    await writer.stage([entry(writer.size + 1)]);
    await writer.seal();
  }
  await seal();
  const witnessing = await startWitnessing({ witnesses, archive, directory, latest: () => writer.state, log });
  onTestFinished(witnessing.stop);
  const namesOn = (note: string) => cosignersOf(note, quorumOf(witnesses)).map(({ name }) => name);
  const kept = async () =>
    (await archive.cosigned()).map((note) => [readUnverifiedCheckpoint(note).size, ...namesOn(note)].join(' '));
  return { ...witnessing, logged, kept, seal: () => seal().then(witnessing.wake) };
}

test('witnesses that hang, lie or flood keep no other from cosigning, and each is reported', async () => {
  const hung: ServerResponse[] = [];
  const { seal, kept, logged, status } = await notaryWith({
    good: (response, line) => response.end(`— good ${'A'.repeat(3000)}\n— unknown AAAA\n${line}`),
    behind: (response, line, { oldSize }) => (oldSize === 0 ? response.writeHead(409).end('1\n') : response.end(line)),
    hung: (response) => hung.push(response),
    forger: (response, line) => response.end(line.replace(/.{8}(.{4}\n)$/, 'AAAAAAAA$1')),
    silent: (response) => response.end(),
    flood: (response) => response.write(Buffer.alloc(2 ** 20)),
    cut: (response) => response.write('— ', () => response.destroy()),
    moved: (response) => response.writeHead(307, { location: '/elsewhere' }).end(),
    upgraded: (response) => response.writeHead(101, { connection: 'upgrade', upgrade: 'other' }).end(),
    fickle: (response, _, { oldSize }) => response.writeHead(409).end(`${1 - oldSize}\n`),
    ahead: (response) => response.writeHead(409).end('999\n'),
    refusing: (response) => response.writeHead(422).end('no\u001b[2J'),
  });
  await seal();
  await seal();
  await expect.poll(kept).toEqual(['3 good behind']);
  for (const response of hung) response.destroy();
  const saying = (text: string) => expect.stringContaining(text);
  await expect
    .poll(() => logged)
    .toMatchObject({
      forger: saying('does not match the checkpoint'),
      silent: saying('has no cosignature'),
      flood: saying('larger than 64 KiB'),
      cut: saying('is not cosigning'),
      moved: saying('answered 307'),
      upgraded: saying('is not cosigning'),
      fickle: saying('keeps changing'),
      ahead: saying('has cosigned 999 events'),
      refusing: saying('WITNESS CONFLICT'),
    });
  const named = (field: string) => status().flatMap((each) => (each[field] ? [each.name] : []));
  expect([named('isUp'), named('isInConflict')]).toEqual([
    ['good', 'behind'],
    ['ahead', 'refusing'],
  ]);
  expect(status().map(({ behind }) => behind)).toEqual([0, 0, ...Array(10).fill(3)]);
});

test('slow witnesses that answer out of step still cosign one checkpoint, and a quick one waits for neither', async () => {
  const waiting = { a: [] as (() => void)[], b: [] as (() => void)[] };
  let isHolding = true;
  const held =
    (queue: (() => void)[]): Behaviour =>
    (response, line) =>
      isHolding ? queue.push(() => response.end(line)) : response.end(line);
  const { seal, kept } = await notaryWith({ quick: honest, a: held(waiting.a), b: held(waiting.b) });
  await expect.poll(() => [waiting.a.length, waiting.b.length]).toEqual([1, 1]);
  await expect.poll(kept).toEqual(['1 quick']);
  // The log grows before each answer, so the latest checkpoint is never the same for both.
  for (const [turn, queue] of [waiting.a, waiting.b, waiting.a, waiting.b].entries()) {
    await seal();
    await expect.poll(async () => (await kept())[0]).toBe(`${turn + 2} quick`);
    queue.shift()();
    await expect.poll(() => queue.length).toBe(1);
  }
  waiting.a.shift()();
  await expect.poll(kept).toContain('3 quick a b');

  isHolding = false;
  for (const answer of [...waiting.a, ...waiting.b]) answer();
  await expect.poll(kept).toEqual(['5 quick a b']);
});

test('an answer that never ends is given up on', async () => {
  const { writer, reader } = newArchive();
  const line = await mockWitness('trickle', (response) => response.write('—', () => vi.advanceTimersByTime(10_000)));
  const [witness] = parseWitnessList({ source: '', lines: [line] });
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const asking = new WitnessClient(witness, witness.url, reader).cosign(
    writer.state.checkpoint,
    new AbortController().signal,
  );
  await expect(asking).rejects.toThrow('did not answer within 10 s');
});
