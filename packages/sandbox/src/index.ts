export { ownMemoryBytes } from './cgroup/own-memory.ts';
export type { DiskUsage } from './disk/disk-usage.ts';
export type { UpstreamProxy } from './egress/firewall.ts';
export { type CallbackRequest, postCallback } from './egress/post-callback.ts';
export { SessionNetwork } from './egress/session-network.ts';
export { SkippedFiles } from './files/outputs/skipped-files.ts';
export { removeTree } from './files/remove-tree.ts';
export { snapshotDirectory } from './files/snapshots/snapshot-directory.ts';
export { unpackTree } from './files/snapshots/unpack-tree.ts';
export { launcherBinary } from './launcher-binary.ts';
export { Lease, monotonicUs } from './lease.ts';
export { hostResolver, openNativeSandbox } from './native/native.ts';
export { type BackEnd, openSandbox } from './open-sandbox.ts';
export { OutputCapture } from './output/capture.ts';
export { SecretMasks } from './output/secret-masks.ts';
export { IsolationError, PROBED_LAYERS, probeMemoryLimit } from './probe/probe.ts';
export { cgroupRemedyFor, isOldKernel, OLDEST_KERNEL } from './probe/remedies.ts';
export { changedFilesOf, changedImages, recordImage } from './rootfs/changes.ts';
export { findProgram } from './rootfs/host-files.ts';
export { lastingTmp } from './rootfs/host-map.ts';
export type { JobControls } from './run/controls.ts';
export { outcomeWithoutCommand } from './run/outcome.ts';
export { runWithoutSandbox } from './run/run-plan.ts';
export type {
  BlobOutput,
  DiskLayer,
  OpenSession,
  Output,
  PreparedRun,
  RootAccess,
  RootImage,
  Run,
  RunHooks,
  Sandbox,
  SandboxConfig,
} from './sandbox.ts';
export { HOST_IDENTITY, jobAccount } from './steps/generated-files.ts';
