import { type CachedImage, type ImageCache, pullImage } from '@execfleet/images';
import {
  ExecfleetError,
  formatRoughBytes,
  isImageSource,
  messageOf,
  parseOrThrow,
  printable,
  quote,
} from '@execfleet/protocol';
import { SETTINGS, type SettingOverrides, type Settings } from '@execfleet/sdk/settings';
import { openTestSandbox } from '../../doctor/isolation.ts';
import { configuredImageCache, configuredPolicy } from '../../flags/fleet-config.ts';
import { fleetSettingsFrom } from '../../flags/settings.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { printImageProgress } from '../../output/image-progress.ts';
import { printJson, printLine, printLines, printMessage } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';

type Sources = Map<string, string>;

export function pull(given: string[], flags: SettingOverrides): Promise<void> {
  const signal = interruptSignal();
  return withCache(flags, async (cache, named) => {
    const wanted = given.length > 0 ? given.map((each) => [each, sourceOf(each, named)] as const) : [...named];
    if (wanted.length === 0)
      throw new ExecfleetError('invalid_args', 'no policy lists an image; name a source, or a --policy with images');
    printMessage(`the image cache is ${cache.directory}`);
    for (const [name, source] of wanted) {
      try {
        const { image, release } = await pullImage(cache, source, {
          signal,
          onProgress: printImageProgress.bind(null, name),
        });
        await cache.trim([...named.values()].flatMap((each) => cache.find(each)?.directory ?? [])).finally(release);
        await printLine(`sha256:${image.sha256}`);
      } catch (error) {
        signal.throwIfAborted();
        printMessage(messageOf(error));
        process.exitCode = EXIT.failure;
      }
    }
  });
}

export function list(flags: SettingOverrides & { json?: boolean }): Promise<void> {
  return withCache(flags, async (cache, named) => {
    const ofPolicy = [...named].map(([name, source]) => ({ name, source, image: cache.find(source) }));
    const others = cache
      .list()
      .filter(({ directory }) => !ofPolicy.some(({ image }) => image?.directory === directory));
    const rows = [...ofPolicy, ...others.map((image) => ({ name: null, source: image.source, image }))].map(describe);
    if (flags.json) for (const row of rows) await printJson(row);
    else await printLines(asTable(rows), true);
  });
}

export function prune(flags: SettingOverrides): Promise<void> {
  return withCache(flags, async (cache) => {
    for (const { sha256 } of await cache.trim([], 0)) await printLine(`sha256:${sha256}`);
    const left = cache.list().length;
    if (left > 0)
      printMessage(`${left} ${left === 1 ? 'image is' : 'images are'} in use, or just out of use, and kept`);
  });
}

async function withCache(
  flags: SettingOverrides,
  use: (cache: ImageCache, named: Sources) => Promise<void>,
): Promise<void> {
  const settings = fleetSettingsFrom(flags);
  const named = sourcesIn(settings);
  const sandbox = await openTestSandbox(settings);
  try {
    await use(configuredImageCache(settings, sandbox), named);
  } finally {
    await sandbox.close();
  }
}

function sourcesIn(settings: Settings): Sources {
  const images = settings.policy === undefined ? [] : configuredPolicy(settings).images;
  return new Map([...images].map(([name, { source }]) => [name, source]));
}

function sourceOf(given: string, named: Sources): string {
  const source = isImageSource(given) ? parseOrThrow(SETTINGS.image, given, 'the source') : named.get(given);
  if (source !== undefined) return source;
  const known = [...named.keys()].join(', ') || 'it has none';
  throw new ExecfleetError('invalid_args', `${quote(given)} is not among the policy's images (${known})`);
}

function describe({ name, source, image }: { name: string | null; source: string; image: CachedImage | undefined }) {
  const usedAt = image?.usedAtMs ? new Date(image.usedAtMs).toISOString() : null;
  return { name, source, sha256: image?.sha256 ?? null, bytes: image?.bytes ?? null, usedAt };
}

function asTable(rows: ReturnType<typeof describe>[]): string[] {
  const cells = rows.map(({ name, sha256, bytes, usedAt, source }) => [
    name ?? '-',
    sha256?.slice(0, 12) ?? 'not pulled',
    bytes === null ? '-' : formatRoughBytes(bytes),
    usedAt?.replace(/\.\d+Z$/, 'Z') ?? '-',
    printable(source),
  ]);
  const table = [['NAME', 'DIGEST', 'SIZE', 'USED', 'SOURCE'], ...cells];
  const widthOf = (column: number): number => Math.max(...table.map((row) => row[column]?.length ?? 0));
  return table.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widthOf(column)))
      .join('  ')
      .trimEnd(),
  );
}
