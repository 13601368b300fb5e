import { readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { expect, test } from 'vitest';
import { SCRIPTS } from './scripts.ts';

const read = (folder: string) =>
  readdirSync(new URL(`../lua/${folder}`, import.meta.url), { recursive: true })
    .filter((file) => file.endsWith('.lua'))
    .map((file) => {
      const text = readFileSync(new URL(`../lua/${folder}/${file}`, import.meta.url), 'utf8');
      return {
        path: `${folder}/${file}`,
        name: basename(file, '.lua'),
        text,
        code: text.replace(/--.*|'.*?'|\.\./g, ' '),
      };
    });

const declared = (code: string, pattern: RegExp) =>
  [...code.matchAll(pattern)].flatMap(([, names]) => names.split(',').map((name) => name.trim()));

const includes = read('includes').filter(({ name }) => name !== 'epilogue');

// Lua notices a name that is not defined only on the path that uses it.
test.each([...includes, ...read('commands')])('$path includes just the files whose names it uses', ({ text, code }) => {
  const own = declared(code, /local (?:function )?([\w, ]+)/g);
  const used = code.match(/(?<![\w.])\w+/g).filter((name) => !own.includes(name));
  const needed = includes.filter((each) =>
    declared(each.code, /^local (?:function )?([\w, ]+)/gm).some((name) => used.includes(name)),
  );
  expect(/^-- @include (.+)$/m.exec(text)?.[1].split(' ').sort() ?? []).toEqual(needed.map(({ name }) => name).sort());
});

test.each([...includes, ...read('commands')])('$path assigns to no name of another file', ({ code }) => {
  const own = declared(code, /local (?:function )?([\w, ]+)/g);
  const theirs = includes.flatMap((each) => declared(each.code, /^local (?:function )?([\w, ]+)/gm));
  const assigned = declared(code, /(?:^|then|else|do|\)) +([\w, ]+) = /gm);
  expect(assigned.filter((name) => theirs.includes(name) && !own.includes(name))).toEqual([]);
});

test.each(SCRIPTS)('$name is put together with each name that it uses', ({ lua }) => {
  const code = lua.replace(/--.*|'.*?'|\.\./g, ' ');
  const theirs = includes.flatMap((each) => declared(each.code, /^local (?:function )?([\w, ]+)/gm));
  const own = declared(code, /local (?:function )?([\w, ]+)/g);
  expect(code.match(/(?<![\w.])\w+/g).filter((name) => theirs.includes(name) && !own.includes(name))).toEqual([]);
});

test('a script leaves out the functions that it does not use', () => {
  const textOf = (wanted: string) => SCRIPTS.find(({ name }) => name === wanted).lua;
  expect(['admit', 'finish'].map((name) => textOf(name).includes('function keep_result'))).toEqual([false, true]);
});
