// A service imports this first, since loading its other modules is enough to grow the heap.
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

/** Above this, the young generation has two halves of 8 MiB. With smaller ones, collecting it takes more CPU time. */
const YOUNG_BYTES = 12 * 2 ** 20;
const CHECK_MS = 1000;

// On a large host V8 lets a small heap grow fourfold between collections, which a steady load would make it do.
setFlagsFromString('--heap-growing-percent=30');

// The young generation's limit is fixed before any script runs, but its growth can still be turned off and on.
setFlagsFromString('--semi-space-growth-factor=1');
setInterval(() => {
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
  setFlagsFromString(`--semi-space-growth-factor=${young && young.space_size < YOUNG_BYTES ? 2 : 1}`);
}, CHECK_MS).unref();
