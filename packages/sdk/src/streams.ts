// For the gateway and the command line, which read the streams on others' behalf.
export type { FeedSources } from './feed.ts';
export { archiveAt, archiveOf } from './find-archive.ts';
export { deleteGroup, stepGroup } from './group-step.ts';
export { type Reading, replay, replayArchive } from './replay.ts';
