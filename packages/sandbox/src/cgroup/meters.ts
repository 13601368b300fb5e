// The cgroup files from which the sandbox's init reads a job's resource usage.
import { METER, type Step } from '../launcher/wire.ts';

export function cpuMeterV1(group: string): Step {
  return ['meter', METER.cpuUs, `${group}/cpuacct.usage`, '', 1000];
}

export function cpuMeterV2(group: string): Step {
  return ['meter', METER.cpuUs, `${group}/cpu.stat`, 'usage_usec ', 1];
}

export function throttleMeterV1(group: string): Step {
  return ['meter-if-present', METER.throttledUs, `${group}/cpu.stat`, 'throttled_time ', 1000];
}

export function throttleMeterV2(group: string): Step {
  return ['meter-if-present', METER.throttledUs, `${group}/cpu.stat`, 'throttled_usec ', 1];
}

/** The same in both versions. The peak is new in Linux 6.1. */
export function processMeters(group: string): Step[] {
  return [
    ['meter-if-present', METER.refusedForks, `${group}/pids.events`, 'max ', 1],
    ['meter-if-present', METER.peakThreads, `${group}/pids.peak`, '', 1],
  ];
}

export function memoryMetersV1(group: string): Step[] {
  return [
    ['meter', METER.oomKills, `${group}/memory.oom_control`, 'oom_kill ', 1],
    ['meter', METER.peakBytes, `${group}/memory.max_usage_in_bytes`, '', 1],
    ['meter-if-present', METER.fileBytes, `${group}/memory.stat`, 'cache ', 1],
    ['meter-if-present', METER.anonBytes, `${group}/memory.stat`, 'rss ', 1],
  ];
}

export function memoryMetersV2(group: string, hasPeak: boolean): Step[] {
  return [
    ['meter', METER.oomKills, `${group}/memory.events`, 'oom_kill ', 1],
    ['meter', METER.limitHits, `${group}/memory.events`, 'oom ', 1],
    ['meter-if-present', METER.fileBytes, `${group}/memory.stat`, 'file ', 1],
    ['meter-if-present', METER.anonBytes, `${group}/memory.stat`, 'anon ', 1],
    ...(hasPeak ? [['meter', METER.peakBytes, `${group}/memory.peak`, '', 1] satisfies Step] : []),
  ];
}
