// Unpacks an image's layers inside a sandbox. Whatever a layer makes umoci do, it can write only to its own directory.
import { chownSync, mkdirSync } from 'node:fs';
import { formatRoughBytes, MIB, quote } from '@execfleet/protocol';
import { findProgram, HOST_IDENTITY, jobAccount, type RootAccess } from '@execfleet/sandbox';
import { tooLarge } from './fetch.ts';
import { type Manifest, TAG } from './layout.ts';
import { lastMessageIn } from './programs.ts';

/** Real images grow less than tenfold. The allowance is for small ones, since each file counts as at least 4 KiB. */
const MOST_GROWTH = { factor: 100, allowance: 256 * MIB };

/** Each costs every job a mount. */
const MOST_TOP_LEVEL_ENTRIES = 256;

const SCRIPT = `set -e
/.umoci --log info raw unpack $1 --image /.layout:${TAG} rootfs
cd rootfs
chown 0:0 . && chmod 755 .
# A FIFO would be a channel between all the jobs that share the image.
find . ! -type f ! -type d ! -type l -delete -o -type f -perm /6000 -exec chmod a-s {} +
for name in dev proc sys tmp workspace; do rm -rf $name && mkdir $name; done
for name in etc root run var; do [ -d $name ] && [ ! -L $name ] || { rm -f $name && mkdir $name; }; done
link() { rm -rf "$2" && ln -s "$1" "$2"; }
rm -rf var/tmp && mkdir -m 1777 var/tmp
link /run var/run && link /proc/self/mounts etc/mtab
add() { [ -L "$1" ] || { [ -z "$(tail -c1 "$1" 2>/dev/null)" ] || echo; printf %s "$2"; } >> "$1"; }
[ -e etc/passwd ] || add etc/passwd "root:x:0:0::/root:/bin/sh\n"
[ -e etc/group ] || add etc/group "root:x:0:\n"
[ $(find . -mindepth 1 -maxdepth 1 -printf x | wc -c) -le ${MOST_TOP_LEVEL_ENTRIES} ] ||
  { echo 'it has more than ${MOST_TOP_LEVEL_ENTRIES} entries in its top directory' >&2; exit 1; }
add etc/passwd "$2" && add etc/group "$3"
shift 3
while [ $# -gt 0 ]; do rm -rf "etc/$1" && printf %s "$2" > "etc/$1" && shift 2 || exit; done`;

export interface UnpackOptions {
  layout: string;
  layers: Manifest['layers'];
  /** It is made, and the image goes in its `rootfs`. */
  directory: string;
  maxBytes: number;
  signal: AbortSignal;
  onProgress(text: string): void;
}

/** Resolves to how much of the disk the image takes. */
export async function unpackImage(root: RootAccess, options: UnpackOptions): Promise<number> {
  const { layout, layers, directory, maxBytes, signal, onProgress } = options;
  mkdirSync(directory);
  if (process.geteuid?.() === 0) chownSync(directory, root.jobId, root.jobId);
  const packedBytes = layers.reduce((sum, { size }) => sum + size, 0);
  const quotaBytes = Math.min(maxBytes, MOST_GROWTH.factor * packedBytes + MOST_GROWTH.allowance);
  const { passwd, group } = jobAccount(root.jobId);
  let begun = 0;
  const { outcome, exitCode, error, stderr, diskUsage } = await root.run({
    script: SCRIPT,
    args: [root.whySingleUser ? '--rootless' : '', passwd, group, ...Object.entries(HOST_IDENTITY).flat()],
    ...{ directory, quotaBytes, signal },
    show: { '/.layout': layout, '/.umoci': findProgram('umoci') ?? '' },
    onOutput(text) {
      for (const _ of text.matchAll(/unpack layer: sha256/g))
        onProgress(`unpacking layer ${++begun} of ${layers.length}`);
    },
  });
  signal.throwIfAborted();
  if (exitCode === 0 && diskUsage) return diskUsage.bytes;
  const unowned = /lchown rootfs(\/.*): invalid argument/.exec(stderr.text)?.[1];
  if (unowned)
    throw new Error(`the owner or group of its ${quote(unowned)} has an id above 65,535; give it a lower one`);
  if (outcome !== 'disk_limit')
    throw new Error(`unpacking it failed: ${error?.message ?? (exitCode ? lastMessageIn(stderr.text) : outcome)}`);
  if (quotaBytes === maxBytes) throw tooLarge(maxBytes);
  throw new Error(
    `its ${formatRoughBytes(packedBytes)} of layers unpack to more than ${MOST_GROWTH.factor} times as much`,
  );
}
