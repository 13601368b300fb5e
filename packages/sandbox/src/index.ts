export { ownMemoryBytes } from './cgroup/own-memory.ts';
export { Lease, monotonicUs } from './lease.ts';
export { type NativeSandboxConfig, openNativeSandbox, surveyHost } from './native.ts';
export type { Run, Sandbox } from './sandbox.ts';
