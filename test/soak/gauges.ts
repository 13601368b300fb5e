// What the fleet's processes, Redis and disks hold, sampled through a soak.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { descendantsOf, hostProcesses } from '../support/host/host-traces.ts';

const MIB = 2 ** 20;
/** Growth within a tenth, or within this much, is noise. V8 may add 16 MiB to a young generation at any time. */
const SLACK = { 'memory, MiB': 20, descriptors: 12, processes: 6, keys: 1000, 'disk, MiB': 16 };

export type Gauge = keyof typeof SLACK;
export interface Series {
  name: string;
  gauge: Gauge;
  samples: { atMs: number; value: number }[];
}

export class Gauges {
  readonly series = new Map<string, Series>();

  add(name: string, gauge: Gauge, value: number, identity: unknown = '') {
    const key = `${name} ${gauge} ${identity}`;
    if (!this.series.has(key)) this.series.set(key, { name, gauge, samples: [] });
    this.series.get(key).samples.push({ atMs: performance.now(), value });
  }

  addDisk(name: string, bytes: number) {
    this.add(name, 'disk, MiB', bytes / MIB);
  }

  /** For a role that passes from one process to another. */
  addRole(name: string, pid: number) {
    this.add(name, 'memory, MiB', memoryOf(pid));
    this.add(name, 'descriptors', descriptorsOf(pid));
  }

  /** Each life of a process is a series of its own, so that a restart hides no leak. */
  addProcesses(processes: Record<string, { subprocess: { pid?: number } }>) {
    const all = hostProcesses();
    for (const [
      name,
      {
        subprocess: { pid },
      },
    ] of Object.entries(processes)) {
      if (!all.some((each) => each.pid === pid)) continue;
      const children = all.filter(({ parent }) => parent === pid).map((each) => each.pid);
      const measure = (pids: number[], read: (pid: number) => number) =>
        pids.reduce((sum, each) => sum + orZero(() => read(each)), 0);
      this.add(name, 'memory, MiB', measure([pid], memoryOf), pid);
      this.add(name, 'descriptors', measure([pid], descriptorsOf), pid);
      if (!name.startsWith('worker')) continue;
      this.add(`${name}'s children`, 'memory, MiB', measure(children, memoryOf), pid);
      this.add(`${name}'s children`, 'descriptors', measure(children, descriptorsOf), pid);
      this.add(`${name}'s children`, 'processes', descendantsOf(pid, all).length, pid);
    }
  }
}

const memoryOf = (pid: number) =>
  Number(/^RssAnon:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) / 1024;
const descriptorsOf = (pid: number) => readdirSync(`/proc/${pid}/fd`).length;

export const bytesIn = (directory: string) =>
  readdirSync(directory).reduce((sum, name) => sum + orZero(() => statSync(`${directory}/${name}`).size), 0);

/** A process or a file may go while it is being read. */
function orZero(read: () => number) {
  try {
    return read();
  } catch (error) {
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return 0;
    throw error;
  }
}

/** For each series that has lasted for `leastMs`: its median in its second quarter, when it has warmed up, and in its last. */
export function trendsOf(series: Iterable<Series>, leastMs: number) {
  return [...series]
    .filter(({ samples }) => samples.at(-1).atMs - samples[0].atMs >= leastMs)
    .map(({ name, gauge, samples }) => {
      const [early, late] = [1, 3].map((quarter) => {
        const part = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4);
        return Math.round(part.map(({ value }) => value).sort((one, other) => one - other)[part.length >> 1]);
      });
      const minutes = Math.round((samples.at(-1).atMs - samples[0].atMs) / 60_000);
      return { name, gauge, minutes, early, late, isFlat: late - early <= Math.max(early / 10, SLACK[gauge]) };
    });
}
