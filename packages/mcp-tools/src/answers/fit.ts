import type { CallToolResult } from '@modelcontextprotocol/server';

/** As JSON. With the protocol's own fields it stays under 50,000 characters, which clients pass to a model whole. */
export const LARGEST_ANSWER_BYTES = 48_000;

const NEXT_SHARE = 0.75;
const LEAST_SHARE = 0.01;

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/**
 * Builds the answer with an ever smaller share of each byte budget until it fits. JSON escapes can take six bytes for
 * one, so the size is known only after building it.
 */
export function shrinkToFit(build: (share: number) => CallToolResult): CallToolResult {
  for (let share = 1; ; share *= NEXT_SHARE) {
    const answer = build(share);
    if (jsonBytes(answer) <= LARGEST_ANSWER_BYTES || share < LEAST_SHARE) return answer;
  }
}
