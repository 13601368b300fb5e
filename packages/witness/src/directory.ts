// A witness's directory holds its key, and the last checkpoint that it cosigned for each log.
import type { KeyObject } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkKeyName, formatVerifierKey, readUnverifiedCheckpoint } from '@execfleet/audit';
import { createKeys, keyFiles, loadSigningKey } from '@execfleet/policy/tokens';
import { ExecfleetError, isExecfleetError, isNewerFormat, messageOf, newerFormat, quote } from '@execfleet/protocol';
import { replaceDurably, syncDirectory, tryLock } from '@execfleet/runtime';
import { z } from 'zod';

const KEY_NAME = 'witness';

const stateSchema = z.object({ v: z.literal(1), name: z.string(), checkpoints: z.array(z.string()) });

export interface WitnessDirectory {
  name: string;
  key: KeyObject;
  /** The cosigned checkpoints, by origin. */
  latest: ReadonlyMap<string, string>;
  /** Once this returns, the checkpoint outlasts a crash. */
  record(origin: string, note: string): void;
  unlock(): void;
}

/** Makes a witness, unless the directory already has one of that name. Returns its verifier key. */
export function initWitness(directory: string, name: string): string {
  checkKeyName(name);
  return inDirectory(directory, () => {
    if (!hasWitness(directory)) {
      createKeys(directory, KEY_NAME);
      writeState(directory, name, []);
    }
    const found = read(directory);
    if (found.name === name) return formatVerifierKey('witness', name, found.key);
    throw new ExecfleetError(
      'invalid_args',
      `${directory} already has the witness ${quote(found.name)}; give each witness a --witness-dir of its own`,
    );
  });
}

export function lockDirectory(directory: string): WitnessDirectory {
  if (!hasWitness(directory))
    throw new ExecfleetError(
      'invalid_args',
      `there is no witness in ${directory}; make one with \`execfleet witness init NAME\``,
    );
  return inDirectory(directory, () => {
    function lock(path: string, flags: 'a' | 'r'): () => void {
      const release = tryLock(path, flags);
      if (release) return release;
      throw new ExecfleetError('unavailable', `a witness is already running in ${directory}`);
    }
    const held: (() => void)[] = [];
    function unlock(): void {
      for (const release of held.splice(0)) release();
    }
    try {
      // Two processes with one key could each cosign one side of a fork. Only a file's lock reaches other hosts over
      // NFS, and only the directory's still holds after someone has removed that file as stale.
      held.push(lock(directory, 'r'));
      held.push(lock(join(directory, 'lock'), 'a'));
      // An earlier process may have died before it synced the state that is about to be relied on.
      syncDirectory(directory);
      const { name, key, latest } = read(directory);
      function record(origin: string, note: string): void {
        writeState(directory, name, [...new Map(latest).set(origin, note).values()]);
        latest.set(origin, note);
      }
      return { name, key, latest, record, unlock };
    } catch (error) {
      unlock();
      throw error;
    }
  });
}

function hasWitness(directory: string): boolean {
  return existsSync(stateFile(directory)) || existsSync(keyFiles(directory, KEY_NAME).signingKey);
}

function read(directory: string) {
  const key = loadSigningKey(
    keyFiles(directory, KEY_NAME).signingKey,
    "the witness's key",
    'make a new witness in another directory',
  );
  const file = stateFile(directory);
  if (!existsSync(file)) throw forgotten(`${file} is missing`);
  const text = readFileSync(file, 'utf8');
  let written: unknown;
  try {
    written = JSON.parse(text);
    const { name, checkpoints } = stateSchema.parse(written);
    return { name, key, latest: new Map(checkpoints.map((note) => [readUnverifiedCheckpoint(note).origin, note])) };
  } catch {
    throw isNewerFormat(written) ? newerFormat(file) : forgotten(`${file} is damaged`);
  }
}

function writeState(directory: string, name: string, checkpoints: string[]): void {
  replaceDurably(stateFile(directory), `${JSON.stringify({ v: 1, name, checkpoints }, null, 2)}\n`);
}

function stateFile(directory: string): string {
  return join(directory, 'state.json');
}

function inDirectory<Value>(directory: string, work: () => Value): Value {
  try {
    return work();
  } catch (error) {
    if (isExecfleetError(error)) throw error;
    throw new ExecfleetError('unavailable', `cannot keep a witness in ${directory}: ${messageOf(error)}`);
  }
}

function forgotten(problem: string): ExecfleetError {
  return new ExecfleetError(
    'not_verified',
    `${problem}, and a witness that has forgotten what it cosigned could cosign a fork; make a new witness in another directory`,
  );
}
