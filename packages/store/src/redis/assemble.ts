// Puts a Lua script together from its own file and what it uses of the files that it includes.
import * as includes from '../lua/includes/index.ts';

/** One statement at the top level of a file. */
interface Statement {
  text: string;
  declares: string[];
  mentions: string[];
}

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

const withoutComments = (lua: string): string => lua.replace(/^ *--.*\n/gm, '');
const wordsIn = (lua: string): string[] => lua.match(/\w+/g) ?? [];

/** A statement goes on over the lines that are indented, and its `end`. */
function statementsIn(lua: string): Statement[] {
  return withoutComments(lua)
    .split(/^(?!end\b)(?=\w)/m)
    .map((text) => ({
      text,
      declares: wordsIn(/^local (?:function )?([\w, ]+)/.exec(text)?.[1] ?? ''),
      mentions: wordsIn(text),
    }));
}

const STATEMENTS = new Map(Object.values(includes).map((lua) => [lua, statementsIn(lua)]));

/**
 * Lua allows a function 200 local names. So each include is a function of its own, which returns only the names that
 * later files use. Those files get copies, and cannot assign to them.
 *
 * Redis makes every function anew for each run, so a declaration that no later code mentions is left out, along with
 * any effect that it has. This adds to `mentioned`.
 */
function scoped(included: string, mentioned: Set<string>): string {
  const statements = STATEMENTS.get(included) ?? [];
  const returned = statements.flatMap(({ declares }) => declares.filter((name) => mentioned.has(name))).join(', ');
  let body = '';
  for (const { text, declares, mentions } of statements.toReversed()) {
    if (declares.length > 0 && !declares.some((name) => mentioned.has(name))) continue;
    for (const word of mentions) mentioned.add(word);
    body = text + body;
  }
  return body.trim() && `local ${returned || '_'} = (function() ${body}return ${returned} end)()\n`;
}

export function assemble(source: string): string {
  const own = withoutComments(`local function step(ARGV)\n${source}end\n${includes.epilogue}`);
  const mentioned = new Set(wordsIn(own));
  return [...includedBy(source)].reduceRight((later, included) => scoped(included, mentioned) + later, own);
}
