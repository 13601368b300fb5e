import { DEFAULT_GRANTS, issueToken } from '@execfleet/policy/tokens';
import {
  absolutePathSchema,
  capabilitySchema,
  ExecfleetError,
  type Grant,
  nameSchema,
  parseOrThrow,
  quote,
  roleSchema,
} from '@execfleet/protocol';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { type LimitFlags, limitsFrom } from '../../flags/limit-flags.ts';
import { settingsFrom } from '../../flags/settings.ts';
import { printLine } from '../../output/terminal.ts';

interface IssueFlags extends Omit<SettingOverrides, 'host' | 'image'>, LimitFlags {
  sub: string;
  cap?: string[];
  fs?: string[];
  defaultFs?: boolean;
  host?: string[];
  image?: string[];
  role?: string[];
  secret?: string[];
  ttl: string;
}

export async function issue({ host: hosts, image: images, ...flags }: IssueFlags): Promise<void> {
  const { signingKey, namespace } = settingsFrom(flags);
  const token = await issueToken(signingKey, {
    subject: flags.sub,
    namespace,
    capabilities: flags.cap
      ?.flatMap((list) => list.split(','))
      .map((name) => parseOrThrow(capabilitySchema, name.trim(), '--cap')),
    fs: flags.fs && [...(flags.defaultFs ? DEFAULT_GRANTS : []), ...flags.fs.map(parseGrant)],
    hosts,
    secrets: flags.secret?.flatMap((list) => list.split(',')).map((name) => name.trim()),
    images: images?.flatMap((list) => list.split(',')).map((name) => parseOrThrow(nameSchema, name.trim(), '--image')),
    roles: flags.role?.map((name) => parseOrThrow(roleSchema, name, '--role')),
    limits: limitsFrom(flags),
    ttl: flags.ttl,
  });
  await printLine(token);
}

function parseGrant(written: string): Grant {
  const [, path, mode] = /^(.*):(r|rw)$/s.exec(written) ?? [];
  if (mode !== 'r' && mode !== 'rw')
    throw new ExecfleetError('invalid_args', `--fs must be PATH:r or PATH:rw, not ${quote(written)}`);
  return { prefix: parseOrThrow(absolutePathSchema, path, '--fs'), mode };
}
