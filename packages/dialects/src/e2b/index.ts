export * from './errors.ts';
export * from './files.ts';
export * from './interpreter.ts';
export * from './listing.ts';
export * from './network.ts';
export * from './process.ts';
export * from './sandbox.ts';
export * from './users.ts';
