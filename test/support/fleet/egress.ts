// A fleet whose worker trusts the mock sites' certificate, and finds every name on loopback.
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { temporaryDirectory, temporaryFile } from '../host/temporary.ts';
import { certificateIn } from '../servers/servers.ts';
import { commandLine } from './cli.ts';
import { localFleet } from './fleet.ts';

export const SITE = 'site.test';
export const OTHER_SITE = 'other.test';

export const sitesCertificate = () => certificateIn(temporaryDirectory(), SITE, OTHER_SITE, 'localhost');

/** A name whose address is private is allowed only if that address is listed too. */
export const hostsFor = (...sites: { port: number }[]) =>
  sites.flatMap(({ port }) => [SITE, OTHER_SITE, '127.0.0.1'].map((host) => `${host}:${port}`));

export async function egressFleet(
  tls: { cert: string },
  policy: object,
  { flags = [] as string[], env = {}, options = {} } = {},
) {
  const fleet = await localFleet({
    policy: {
      commands: [{ name: '*', capabilities: [] }],
      tools: { exec: { enable_deny_patterns: false } },
      ...policy,
    },
    concurrency: 0,
    ...options,
  });
  const log = temporaryFile('lookups', '');
  const preload = `--require ${resolve('test/support/servers/test-names.cjs')}`;
  const variables = { NODE_EXTRA_CA_CERTS: tls.cert, NODE_OPTIONS: preload, LOOKUPS: log, ...env };
  const worker = await commandLine(fleet.dir, variables).worker(...flags);
  const tokenWith = (...more: string[]) =>
    fleet.issueToken({
      subject: 'agent',
      capabilities: ['ShellExecute', 'PythonExec', 'FilesystemWrite', 'FilesystemDelete', ...more],
      secrets: ['*'],
      images: ['debian'],
    });
  return {
    ...fleet,
    worker,
    tokenWith,
    getOnly: { token: await tokenWith('HttpGet') },
    lookups: () => readFileSync(log, 'utf8').split('\n').filter(Boolean),
    egressOf: async ({ id }: { id: string }) =>
      (await fleet.eventsOf(id))
        .filter(({ kind }) => kind.startsWith('egress.'))
        .map(({ kind, payload }) => ({ kind, ...payload })),
  };
}
