import { withoutSplitCharacter } from '@execfleet/protocol';

/** The start and the end of a text, `room` bytes between them. `gapAt` is where something is missing already. */
export function endsOf(bytes: Buffer, room: number, gapAt?: number): [head: string, tail: string] {
  const half = Math.floor(room / 2);
  const head = withoutSplitCharacter(bytes.subarray(0, Math.min(half, gapAt ?? half)));
  let from = Math.max(bytes.length - half, gapAt ?? 0, head.length);
  while (((bytes[from] ?? 0) & 0xc0) === 0x80) from++;
  return [head.toString(), bytes.toString('utf8', from)];
}

/** The text whole if it fits, and otherwise its two ends around `note`. */
export function excerpt(text: string, room: number, note: string): string {
  const bytes = Buffer.from(text);
  return bytes.length <= room ? text : around(endsOf(bytes, room), note);
}

export function around(ends: [head: string, tail: string], note: string): string {
  return ends.join(`\n[... ${note} ...]\n`);
}
