// Puts each Lua script together from its own file and the files that it includes.
import {
  CHUNK_BYTES,
  DEFAULT_QUEUE_BOUNDS,
  INPUT_BOUNDS,
  JOBS_PER_SESSION,
  RESULTS_SHARE,
  SUBJECT_SHARE,
} from '@execfleet/protocol';
import * as commands from '../lua/commands/index.ts';
import * as includes from '../lua/includes/index.ts';
import { SUMMARY_FIELDS } from '../results/summary.ts';
import { TAG_GROUPS } from '../tags/groups.ts';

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

const INCLUDES = new Map(
  Object.entries(includes).map(([name, lua]) => [name.replace(/[A-Z]/g, '-$&').toLowerCase(), lua]),
);

/** The files that `source` includes, each once and after its own includes. */
function includedBy(source: string, found = new Set<string>()): Set<string> {
  for (const name of /^-- @include (.+)$/m.exec(source)?.[1]?.split(' ') ?? []) {
    const included = INCLUDES.get(name);
    if (!included) throw new Error(`there is no Lua include named ${name}`);
    if (!found.has(included)) includedBy(included, found).add(included);
  }
  return found;
}

const WORDS = new Map(
  [...Object.values(includes), ...Object.values(commands)].map((lua) => [lua, new Set(lua.match(/\w+/g))]),
);

const DECLARED = new Map(
  Object.values(includes).map((lua) => [
    lua,
    [...lua.matchAll(/^local (?:function )?([\w, ]+)/gm)].flatMap(([, names = '']) => names.match(/\w+/g) ?? []),
  ]),
);

/**
 * Lua allows a function 200 local names. So each include is a function of its own, which returns only the names that
 * later files use. Those files get copies, and cannot assign to them.
 */
function scoped(included: string, later: string[]): string {
  const used = DECLARED.get(included)?.filter((name) => later.some((lua) => WORDS.get(lua)?.has(name))) ?? [];
  return `local ${used.join(', ') || '_'} = (function() ${included}return ${used.join(', ')} end)() `;
}

function assemble(name: string, source: string): string {
  // A full Redis must still drain. The scripts that can add much have bounds of their own.
  const header = `#!lua flags=${READ_ONLY.includes(name) ? 'no-writes' : 'allow-oom'}\n${constants}`;
  const files = [...includedBy(source)];
  const scopes = files.map((included, at) => scoped(included, [...files.slice(at + 1), source, includes.epilogue]));
  return `${header}${scopes.join('')}local function step(ARGV)\n${source}end\n${includes.epilogue}`;
}

export const SCRIPTS = Object.entries(commands).map(([name, source]) => ({ name, lua: assemble(name, source) }));

export type ScriptArgs = (string | number | Buffer)[];
