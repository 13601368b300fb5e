import { isExecfleetError, type Result } from '@execfleet/protocol';
import type { Session } from '@execfleet/sdk';
import type { CallToolResult } from '@modelcontextprotocol/server';
import { imageOf, LARGEST_IMAGE_BYTES } from './images.ts';

const MAX_CHARTS = 8;

/** Adds the charts that a Python context says it has saved. The text has the path of each, shown or not. */
export async function withCharts(
  answer: CallToolResult,
  { stdout }: Result,
  session: Session,
): Promise<CallToolResult> {
  const content = [...answer.content];
  let room = LARGEST_IMAGE_BYTES;
  for (const [, path = ''] of [...stdout.matchAll(/\[chart saved: (\/tmp\/charts\/[\d-]+\.png)\]$/gm)].slice(
    0,
    MAX_CHARTS,
  )) {
    const bytes = await session
      .read(path)
      .catch((error: unknown) => (isExecfleetError(error) ? undefined : Promise.reject(error)));
    room -= bytes?.length ?? 0;
    if (room < 0) break;
    const image = bytes && imageOf(bytes)?.image;
    if (image) content.push(image);
  }
  return { ...answer, content };
}
