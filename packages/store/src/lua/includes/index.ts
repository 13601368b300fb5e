/// <reference path="../lua.d.ts" />
// Each is named in the `@include` line of the files that use it.
export { default as audit } from './audit.lua';
export { default as blobStorage } from './blob-storage.lua';
export { default as blobUploads } from './blob-uploads.lua';
export { default as blobs } from './blobs.lua';
export { default as budget } from './budget.lua';
export { default as callbacks } from './callbacks.lua';
export { default as describe } from './describe.lua';
export { default as epilogue } from './epilogue.lua';
export { default as fleet } from './fleet.lua';
export { default as ledger } from './ledger.lua';
export { default as liveBytes } from './live-bytes.lua';
export { default as pools } from './pools.lua';
export { default as prelude } from './prelude.lua';
export { default as release } from './release.lua';
export { default as resultIndex } from './result-index.lua';
export { default as retention } from './retention.lua';
export { default as sessions } from './sessions.lua';
export { default as stopping } from './stopping.lua';
export { default as subjectBounds } from './subject-bounds.lua';
export { default as subjectQueues } from './subject-queues.lua';
export { default as tags } from './tags.lua';
export { default as tracked } from './tracked.lua';
export { default as tracking } from './tracking.lua';
export { default as usage } from './usage.lua';
export { default as workspaceQueues } from './workspace-queues.lua';
export { default as workspaces } from './workspaces.lua';
