import type { Duplex } from 'node:stream';

/** Joins a job's connection to one outside, both ways, until either goes. What comes in passes through `filter`. */
export function splice(inside: Duplex, outside: Duplex, filter?: Duplex): void {
  outside.allowHalfOpen = true;
  for (const stream of [outside, filter]) stream?.on('error', () => inside.destroy());
  inside.once('close', () => outside.destroy());
  if (inside.destroyed) outside.destroy();
  inside.pipe(outside);
  (filter ? outside.pipe(filter) : outside).pipe(inside);
}
