export { initWitness } from './directory.ts';
export { startWitness } from './witness.ts';
