import { formatBytes } from '../encoding/quantities.ts';
import type { StoredResult } from './result.ts';

/** What there is to say of how a job ended, beyond its exit code. */
export function* describeOutcome(result: StoredResult): Generator<string> {
  const { limits } = result.provenance;
  if (result.error) yield `${result.outcome} (${result.error.code}): ${result.error.message}`;
  else if (result.outcome === 'cancelled') yield 'cancelled';
  if (result.outcome === 'expired') yield 'expired before any worker started it';
  if (result.endedBy === 'idle') yield 'the session had no job for longer than its idleMs';
  else if (result.endedBy === 'lifetime') yield 'the session reached the end of its lifetime';
  else if (result.outcome === 'timed_out') yield `timed out after ${limits?.timeoutMs} ms`;
  if (result.outcome === 'cpu_limit') yield `stopped at its limit of ${limits?.cpuMs} ms of CPU time`;
  if (result.outcome === 'memory_limit')
    yield `killed at its limit of ${formatBytes(limits?.memoryBytes ?? 0)} of memory`;
  if (result.outcome === 'disk_limit')
    yield 'the workspace is over its quota; remove files, and nothing can be written until then';
  if (result.outcome === 'signaled') yield `killed by ${result.signal}`;
}
