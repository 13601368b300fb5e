/// <reference path="../lua.d.ts" />
// Each is named in the `@include` line of the files that use it.
export { default as audit } from './audit.lua';
export { default as blobStorage } from './blobs/blob-storage.lua';
export { default as blobUploads } from './blobs/blob-uploads.lua';
export { default as blobs } from './blobs/blobs.lua';
export { default as epilogue } from './epilogue.lua';
export { default as describe } from './jobs/describe.lua';
export { default as ledger } from './jobs/ledger.lua';
export { default as sessions } from './jobs/sessions.lua';
export { default as stopping } from './jobs/stopping.lua';
export { default as prelude } from './prelude.lua';
export { default as fleet } from './scheduling/fleet.lua';
export { default as pools } from './scheduling/pools.lua';
export { default as release } from './scheduling/release.lua';
export { default as subjectBounds } from './scheduling/subject-bounds.lua';
export { default as subjectQueues } from './scheduling/subject-queues.lua';
export { default as usage } from './scheduling/usage.lua';
export { default as workspaceQueues } from './scheduling/workspace-queues.lua';
export { default as workspaces } from './scheduling/workspaces.lua';
export { default as budget } from './storage/budget.lua';
export { default as liveBytes } from './storage/live-bytes.lua';
export { default as resultIndex } from './storage/result-index.lua';
export { default as retention } from './storage/retention.lua';
export { default as callbacks } from './tracking/callbacks.lua';
export { default as tags } from './tracking/tags.lua';
export { default as tracked } from './tracking/tracked.lua';
export { default as tracking } from './tracking/tracking.lua';
