// The Lua scripts, with their flags and the constants that they share with this code.
import {
  CHUNK_BYTES,
  DEFAULT_QUEUE_BOUNDS,
  INPUT_BOUNDS,
  JOBS_PER_SESSION,
  RESULTS_SHARE,
  SUBJECT_SHARE,
} from '@execfleet/protocol';
import * as commands from '../lua/commands/index.ts';
import { SUMMARY_FIELDS } from '../results/summary.ts';
import { TAG_GROUPS } from '../tags/groups.ts';
import { assemble } from './assemble.ts';

/** What a record is taken to cost beyond its job and token, with its idempotency key and its places in the indexes. */
export const RECORD_BYTES = 800;

/** What BullMQ carries callbacks under. No pool of workers can have this name. */
export const CALLBACK_POOL = '(callbacks)';

/** The most refusals, and the most changes of a secret, that one subject has audited. */
export const EVENTS_PER_MINUTE = 100;

const defaultBounds = Object.entries(DEFAULT_QUEUE_BOUNDS).map(([name, value]) => `${name} = ${value}`);
const constants = Object.entries({
  DEFAULT_BOUNDS: `{${defaultBounds}}`,
  SUMMARY_FIELDS: `{${SUMMARY_FIELDS.map((name) => `'${name}'`)}}`,
  ...{ CHUNK_BYTES, RECORD_BYTES, RESULTS_SHARE, SUBJECT_SHARE, JOBS_PER_SESSION },
  TAG_GROUPS: `{${Object.entries(TAG_GROUPS).map(([name, group]) => `${name} = ${group}`)}}`,
  CALLBACK_POOL: `'${CALLBACK_POOL}'`,
  EVENTS_PER_MINUTE,
  UNREAD_BYTES: INPUT_BOUNDS.unreadBytes,
})
  .map(([name, value]) => `local ${name} = ${value}\n`)
  .join('');

export type ScriptName = keyof typeof commands;

const READ_ONLY = [
  'load',
  'measure',
  'inspect',
  'listOverdue',
  'blobUsage',
  'describeSession',
  'countTagged',
  'listTagged',
  'inspectCallback',
  'readUsage',
  'peekMany',
];

export const SCRIPTS = Object.entries(commands).map(([name, source]) => ({
  name,
  // A full Redis must still drain. The scripts that can add much have bounds of their own.
  lua: `#!lua flags=${READ_ONLY.includes(name) ? 'no-writes' : 'allow-oom'}\n${constants}${assemble(source)}`,
}));

export type ScriptArgs = (string | number | Buffer)[];
