import { type DirectoryEntry, formatRoughBytes, type Snapshot, type WorkspaceStatus } from '@execfleet/protocol';
import type { SubmitOptions, Workspace } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { referenceFrom, reportTransfer } from '../../flags/file-flags.ts';
import { settingsFrom } from '../../flags/settings.ts';
import { openInput } from '../../input/input-file.ts';
import { readContent } from '../../input/stdin.ts';
import { describeReceiving, describeSending, withProgressLine } from '../../output/progress-line.ts';
import { printLine, printLines, resetColours, writeJobOutput } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withClient, withNoWorkerHint } from '../../process/with-fleet.ts';

type ListFlags = SettingOverrides & { recursive?: boolean; json?: boolean };

export async function list(name: string | undefined, path: string | undefined, flags: ListFlags): Promise<void> {
  if (name === undefined)
    return print(flags, await withClient(settingsFrom(flags), (client) => client.workspaces()), describeWorkspace);
  const { recursive } = flags;
  await print(
    flags,
    await withWorkspace(name, flags, (workspace, options) => workspace.list(path, { ...options, recursive })),
    describeEntry,
  );
}

export async function read(
  name: string,
  path: string,
  flags: SettingOverrides & { allowMasked?: boolean },
): Promise<void> {
  const { allowMasked } = flags;
  await writeJobOutput(
    process.stdout,
    await withWorkspace(name, flags, (workspace, options) => workspace.read(path, { ...options, allowMasked })),
  );
  resetColours();
}

export function write(
  name: string,
  path: string,
  file: string,
  flags: SettingOverrides & { executable?: boolean },
): Promise<void> {
  return withWorkspace(name, flags, async (workspace, { signal }) => {
    const content = await readContent(await openInput(file, 'the content'), 'files', signal);
    await workspace.write(path, content, { signal, executable: flags.executable });
  });
}

export async function upload(name: string, local: string, path: string, flags: SettingOverrides): Promise<void> {
  const transfer = await withWorkspace(name, flags, (workspace, { signal }) =>
    withProgressLine((report) =>
      workspace.upload(local, path, { signal, onProgress: (each) => report(describeSending(each)) }),
    ),
  );
  reportTransfer('uploaded', transfer);
}

export async function download(name: string, path: string, local: string, flags: SettingOverrides): Promise<void> {
  const transfer = await withWorkspace(name, flags, (workspace, { signal }) =>
    withProgressLine((report) =>
      workspace.download(path, local, { signal, onProgress: (each) => report(describeReceiving(each)) }),
    ),
  );
  reportTransfer('downloaded', transfer);
}

export async function snapshot(name: string, flags: SettingOverrides): Promise<void> {
  await printLine(await withWorkspace(name, flags, (workspace, options) => workspace.snapshot(options)));
}

export function restore(name: string, written: string, flags: SettingOverrides): Promise<void> {
  const id = referenceFrom(written, 'the snapshot');
  return withWorkspace(name, flags, (workspace, options) => workspace.restore(id, options));
}

export async function snapshots(name: string | undefined, flags: ListFlags): Promise<void> {
  const all = await withClient(settingsFrom(flags), (client) => client.snapshots());
  await print(
    flags,
    all.filter(({ workspace }) => workspace === (name ?? workspace)),
    describeSnapshot,
  );
}

export function remove(name: string, flags: SettingOverrides): Promise<void> {
  return withWorkspace(name, flags, (workspace, options) => workspace.delete(options));
}

function withWorkspace<Value>(
  name: string,
  flags: SettingOverrides,
  use: (workspace: Workspace, options: Required<Pick<SubmitOptions, 'signal'>>) => Promise<Value>,
): Promise<Value> {
  const signal = interruptSignal();
  return withClient(settingsFrom(flags), (client) => withNoWorkerHint(client, use(client.workspace(name), { signal })));
}

function print<Item>({ json }: ListFlags, items: Item[], describe: (item: Item) => string): Promise<void> {
  return printLines(
    items.map((item) => (json ? JSON.stringify(item) : describe(item))),
    !json,
  );
}

function describeSnapshot({ takenAt, id, bytes, workspace }: Snapshot): string {
  return [takenAt, id, formatRoughBytes(bytes).padStart(9), workspace].join('  ');
}

function describeWorkspace({ name, node, usedAt, lost }: WorkspaceStatus): string {
  return [usedAt, (node ?? '-').padEnd(36), name, ...(lost ? [`(lost: ${lost})`] : [])].join('  ');
}

function describeEntry({ path, type, bytes, executable, modifiedAt }: DirectoryEntry): string {
  const mark = { file: executable ? '*' : '', directory: '/', link: '@', other: '|' }[type];
  return [String(bytes).padStart(10), modifiedAt, path + mark].join('  ');
}
