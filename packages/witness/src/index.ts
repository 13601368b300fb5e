export { initWitness } from './directory.ts';
export { loadLogs } from './logs.ts';
export { startWitness } from './witness.ts';
