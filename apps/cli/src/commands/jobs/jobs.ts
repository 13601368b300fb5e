import { OUTCOMES, parseOrThrow } from '@execfleet/protocol';
import type { JobCounts, TaggedJob } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { z } from 'zod';
import { selectedTag } from '../../flags/orchestration-flags.ts';
import { settingsFrom } from '../../flags/settings.ts';
import { printJson, printLines } from '../../output/terminal.ts';
import { withClient } from '../../process/with-fleet.ts';

interface JobsFlags extends SettingOverrides {
  tag: string[];
  subject?: string;
  state?: TaggedJob['state'];
  outcome?: string;
  failed?: boolean;
  count?: boolean;
  json?: boolean;
}

export async function jobs(flags: JobsFlags): Promise<void> {
  const { subject, state, failed, json } = flags;
  const which = { tag: selectedTag(flags.tag), subject };
  const outcome = parseOrThrow(z.enum(OUTCOMES).optional(), flags.outcome, '--outcome');
  await withClient(settingsFrom(flags), async (client) => {
    if (flags.count) {
      const counts = await client.countJobs(which);
      return json ? printJson(counts) : printLines(describeCounts(counts), true);
    }
    for await (const job of client.listJobs({ ...which, state, outcome, ok: failed ? false : undefined }))
      await (json ? printJson(job) : printLines([describeJob(job)], true));
  });
}

function describeCounts({ waiting, running, finished, ok, outcomes }: JobCounts): string[] {
  const endings = Object.entries(outcomes).map(([outcome, count]) => `${count} ${outcome}`);
  const details = finished > 0 ? `, of which ${ok} ok (${endings.join(', ')})` : '';
  return [`waiting   ${waiting}`, `running   ${running}`, `finished  ${finished}${details}`];
}

function describeJob({ id, submittedAt, state, outcome, exitCode, errorCode, tags }: TaggedJob): string {
  const ending = [outcome ?? state, exitCode ?? errorCode].filter((part) => part !== null).join(' ');
  const allTags = Object.entries(tags).map((tag) => tag.join(':'));
  return [id, submittedAt, ending.padEnd(12), ...allTags].join('  ');
}
