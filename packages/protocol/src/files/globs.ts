// The glob patterns of `collect`. They are untrusted, so they are never compiled to regular expressions. Matching a
// name takes at most its length times the pattern's, and a directory walk can skip directories that cannot match.
import { workspacePathSchema } from './workspace-paths.ts';

const MAX_ALTERNATIVES = 16;
const BRACES = /\{([^{},]*,[^{}]*)\}/;

export const globSchema = workspacePathSchema.refine(
  (pattern) => expandBraces(pattern).length <= MAX_ALTERNATIVES,
  `must have at most ${MAX_ALTERNATIVES} alternatives`,
);

/** What is left of a pattern: a name to match, and the rest. `END` is what is left of one that has matched. */
interface Position {
  readonly name: string;
  readonly next?: Position;
}

const END: Position = { name: '' };
const [STAR, ANY] = [0x2a, 0x3f];

/** How far a set of patterns has matched along a path. Each position advances independently of the others. */
export type GlobState = readonly Position[];

export function startGlobs(patterns: readonly string[]): GlobState {
  const state = new Set<Position>();
  for (const pattern of patterns.flatMap(expandBraces)) {
    const names = pattern === '.' ? [] : pattern.split('/');
    enter(
      state,
      names.reduceRight<Position>((next, name) => ({ name, next }), END),
    );
  }
  return [...state];
}

/** Empty if nothing at or below `name` can match. */
export function stepGlobs(state: GlobState, name: string): GlobState {
  if (isMatch(state)) return [END];
  const stepped = new Set<Position>();
  for (const position of state) {
    if (position.name === '**') enter(stepped, position);
    else if (matchesName(position.name, name)) enter(stepped, position.next);
  }
  return [...stepped];
}

/** A directory that matches stands for all that it holds. */
export function isMatch(state: GlobState): boolean {
  return state.includes(END);
}

export function isLiteral(pattern: string): boolean {
  return !/[*?]/.test(pattern) && !BRACES.test(pattern);
}

// `**` may stand for no name at all.
function enter(state: Set<Position>, first: Position | undefined): void {
  for (let at = first; at && !state.has(at); at = at.name === '**' ? at.next : undefined) state.add(at);
}

function matchesName(pattern: string, name: string): boolean {
  if (pattern === name) return true;
  const after = (at: number): number => at + ((name.codePointAt(at) ?? 0) > 0xffff ? 2 : 1);
  let [inPattern, inName, lastStar, triedFrom] = [0, 0, -1, 0];
  while (inName < name.length) {
    const wanted = inPattern < pattern.length ? pattern.charCodeAt(inPattern) : -1;
    if (wanted === STAR) {
      lastStar = inPattern++;
      triedFrom = inName;
    } else if (wanted === ANY || wanted === name.charCodeAt(inName)) {
      inPattern++;
      inName = wanted === ANY ? after(inName) : inName + 1;
    } else if (lastStar < 0) return false;
    else {
      inPattern = lastStar + 1;
      inName = triedFrom = after(triedFrom);
    }
  }
  while (pattern[inPattern] === '*') inPattern++;
  return inPattern === pattern.length;
}

/** Stops as soon as there are too many. */
function expandBraces(pattern: string): string[] {
  const [done, open] = [[] as string[], [pattern]];
  for (let next = open.pop(); next !== undefined; next = open.pop()) {
    const choices = BRACES.exec(next)?.[1]?.split(',');
    if (choices) open.push(...choices.map((each) => next.replace(BRACES, () => each)));
    else done.push(next);
    if (done.length + open.length > MAX_ALTERNATIVES) break;
  }
  return [...done, ...open];
}
