// For the gateway and the command line, which read the streams on others' behalf.

export { archiveAt, archiveOf } from './audit/find-archive.ts';
export { deleteGroup, stepGroup } from './streams/group-step.ts';
export { type ReplayOptions, replay, replayArchive } from './streams/replay.ts';
export { oldestEventOf, type StreamSources } from './streams/stream-reader.ts';
