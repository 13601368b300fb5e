import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readPolicy } from '@execfleet/policy';
import { DEFAULTS } from '@execfleet/protocol';
import { loadSettings, SETTINGS, variableFor } from '@execfleet/sdk/settings';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { SETTING_FLAGS } from '../../../apps/cli/src/flags/setting-flags.ts';
import { promisedBy } from '../../support/fixtures/examples.ts';
import { localFleet } from '../../support/fleet/fleet.ts';

const PAGES = [
  'README.md',
  ...readdirSync('docs', { recursive: true }).flatMap((name) => (name.endsWith('.md') ? [`docs/${name}`] : [])),
];

function examples(language: string): [page: string, source: string][] {
  const block = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'gms');
  return PAGES.flatMap((page) => [...readFileSync(page, 'utf8').matchAll(block)].map(([, source]) => [page, source]));
}

test.each(examples('js'))('the program in %s prints what its comments say', async (_, source) => {
  const { dir } = await localFleet();
  const { stdout } = await execa(process.execPath, ['--input-type=module', '-e', source], {
    env: { EXECFLEET_DIR: dir },
  });
  const promised = promisedBy(source);
  expect(promised).not.toEqual([]);
  expect(stdout.split('\n')).toEqual(expect.arrayContaining(promised));
});

test.each(examples('yaml'))('the policy in %s loads', (page, source) => {
  const changesNothing = readPolicy(source, page).sha256 === readPolicy('{}', page).sha256;
  expect(changesNothing).toBe(source.includes('these are the defaults'));
});

test.each(examples('json'))('the job in %s runs', async (_, source) => {
  expect(await (await localFleet()).run(JSON.parse(source))).toMatchObject({ ok: true });
});

test('the configuration page has every setting and flag, no others, and the true defaults', () => {
  const rows = readFileSync('docs/reference/configuration.md', 'utf8')
    .match(/^\| `EXECFLEET_.*/gm)
    .map((row) => row.split('|'));
  const inColumn = (at: number, pattern: RegExp) =>
    [...new Set(rows.flatMap((cells) => cells[at].match(pattern) ?? []))].sort();
  expect(inColumn(1, /EXECFLEET_\w+/g)).toEqual(['dir', ...Object.keys(SETTINGS)].map(variableFor).sort());
  expect(inColumn(2, /--[\w-]+/g)).toEqual(
    Object.values(SETTING_FLAGS)
      .map(([flag]) => flag.split(' ')[0])
      .sort(),
  );

  const {
    concurrency,
    leaseMs: lease,
    drainMs: drain,
    jobUid,
    host,
    port,
    notaryPort,
    auditTailBytes: auditTail,
    sandboxImage,
  } = DEFAULTS;
  const defaults = { concurrency, lease, drain, jobUid, host, port, notaryPort, auditTail, sandboxImage };
  const written = rows.flatMap((cells) =>
    cells[1].match(/EXECFLEET_\w+/g).map((name, at) => [name, cells[3].split(/[,;]/)[at]?.replaceAll('`', '').trim()]),
  );
  const env = Object.fromEntries(written.filter(([name]) => Object.keys(defaults).map(variableFor).includes(name)));
  expect(loadSettings({}, { env, useFile: false })).toMatchObject(defaults);
});

test.each(PAGES)('the links in %s lead somewhere', (page) => {
  for (const [link, path, anchor] of readFileSync(page, 'utf8').matchAll(/\]\(([^)#]*)(?:#([^)]*))?\)/g)) {
    if (path.startsWith('https://')) continue;
    const target = path ? join(dirname(page), path) : page;
    expect(existsSync(target), link).toBe(true);
    if (!anchor) continue;
    const headings = readFileSync(target, 'utf8').match(/(?<=^#+ ).*/gm) ?? [];
    expect(
      headings.map((text) => text.toLowerCase().replaceAll(' ', '-')),
      link,
    ).toContain(anchor);
  }
});
