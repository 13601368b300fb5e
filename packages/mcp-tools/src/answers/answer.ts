import { type DirectoryEntry, KIB, type Result, type StoredResult } from '@execfleet/protocol';
import type { CallToolResult } from '@modelcontextprotocol/server';
import type { Call } from '../tools/tool.ts';
import { jsonBytes, LARGEST_ANSWER_BYTES, shrinkToFit } from './fit.ts';
import { commandText, streamExcerpt } from './result-text.ts';

/** The bytes for each part of `structuredContent`, if the result is too large. `other` is for each path or message. */
const BYTE_BUDGET = { stdout: 20 * KIB, stderr: 10 * KIB, entries: 30 * KIB, other: 8 * KIB };
const SHORTEST_OTHER = 200;

/** `notice` is news of the session, which the model must have however the call went. */
export function answerWith(result: Result, call: Call | undefined, advice?: string, notice?: string): CallToolResult {
  const describe = result.ok ? call?.describe : undefined;
  const { stdout, stderr, entries, files, ...rest } = result;
  // A model cannot read base64, and a result is signed without it.
  const described = Object.fromEntries(Object.entries(files).map(([path, { base64: _, ...file }]) => [path, file]));

  function build(share: number, mayCut: boolean): CallToolResult {
    const longest = Math.max(BYTE_BUDGET.other * share, SHORTEST_OTHER);
    const whole: StoredResult = { ...shortened({ ...rest, files: described }, longest), stdout, stderr, entries };
    const { text, note: remark } = describe?.(result, share) ?? {
      text: commandText(call?.describe ? { ...whole, exitCode: null } : whole, share),
      note: shortened(advice, longest),
    };
    const note = [notice, remark].filter(Boolean).join('\n') || undefined;
    const kept = mayCut ? cut(whole, share) : whole;
    const fewer =
      kept.entries?.length !== entries?.length &&
      `[entries has the first ${kept.entries?.length} of ${entries?.length}; list a directory further down]`;
    const isRead = result.ok && call?.job.operation?.kind === 'read';
    return {
      isError: !result.ok,
      content: [{ type: 'text', text: [text, note].filter(Boolean).join('\n') }],
      // Some clients show the model this alone, so a file's text and any advice are here too.
      structuredContent: { ...kept, ...(isRead && { content: text }), advice: fewer || note },
    };
  }

  // Prefer the uncut result, because its signature can still be verified.
  const uncut = stdout.length + stderr.length < LARGEST_ANSWER_BYTES ? build(1, false) : undefined;
  const answer = uncut && jsonBytes(uncut) <= LARGEST_ANSWER_BYTES ? uncut : shrinkToFit((share) => build(share, true));
  const image = describe?.(result, 1).image;
  return image ? { ...answer, content: [...answer.content, image] } : answer;
}

function cut(result: StoredResult, share: number): StoredResult {
  const kept = { ...result, entries: result.entries && firstOf(result.entries, BYTE_BUDGET.entries * share) };
  for (const stream of ['stdout', 'stderr'] as const) {
    const { text, cutAt } = streamExcerpt(result, stream, BYTE_BUDGET[stream] * share);
    if (cutAt === undefined) continue;
    kept[stream] = text;
    kept[`${stream}CutAt`] = cutAt;
    kept[`${stream}Truncated`] = true;
  }
  return kept;
}

function firstOf(entries: DirectoryEntry[], room: number): DirectoryEntry[] {
  let used = 0;
  const over = entries.findIndex((entry) => {
    used += jsonBytes(entry);
    return used > room;
  });
  return over < 0 ? entries : entries.slice(0, over);
}

/** With every string in it, and every key, cut to about `longest` characters. */
function shortened<Value>(value: Value, longest: number): Value {
  if (typeof value === 'string')
    return (value.length > longest ? `${value.slice(0, longest).toWellFormed()}…` : value) as Value;
  if (Array.isArray(value)) return value.map((each) => shortened(each, longest)) as Value;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map((entry) => shortened(entry, longest))) as Value;
}
