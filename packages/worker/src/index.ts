export type { WorkerConfig } from './config.ts';
export { createLogger, type Logger } from './log.ts';
export { startWorker, type Worker } from './worker.ts';
