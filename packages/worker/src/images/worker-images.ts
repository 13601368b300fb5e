// A worker's images: which are ready, pulling the others in the background, and holding those that jobs use.
import { EventEmitter } from 'node:events';
import { type CachedImage, type ImageCache, pullImage, stampOf } from '@execfleet/images';
import type { Policy } from '@execfleet/policy';
import { type ImageState, messageOf } from '@execfleet/protocol';
import type { RootImage } from '@execfleet/sandbox';

/** An image stays held this long after its pull or its last job, so that the next job does not find it removed. */
const LINGER_MS = 10_000;
/** A job that made the worker pull an image gave up its slot, and has this long to get another. */
const AWAITED_MS = 600_000;
/** A failed pull fails the jobs that were waiting, and those that are sent this long after it. A later job tries again. */
const FAILURE_MS = 30_000;
/** A worker whose pull has failed gets no job while another has the image, so it also tries again by itself. */
const RETRY_MS = { first: 300_000, most: 21_600_000 };

interface Hold {
  image: CachedImage;
  /** By the image's names. The sandbox keeps its templates for each such object. */
  named: Map<string, RootImage>;
  jobs: Set<string>;
  /** When it is let go, unless a job has it. */
  until: number;
  release(): void;
}

interface Events {
  /** Some image's state is different now. */
  change: [];
  progress: [name: string, text: string];
  pulled: [name: string, image: CachedImage];
  failed: [name: string, reason: string];
  removed: [image: CachedImage];
}

export class WorkerImages extends EventEmitter<Events> {
  readonly #openCache: () => ImageCache;
  readonly #closing = new AbortController();
  #cache: ImageCache | undefined;
  #policy: Policy['images'] = new Map();
  /** These four are by source. */
  readonly #ready = new Map<string, CachedImage>();
  readonly #pulls = new Map<string, Promise<void>>();
  readonly #failures = new Map<string, { name: string; error: unknown; atMs: number; retryMs: number }>();
  readonly #awaited = new Set<string>();
  /** By the image's directory. */
  readonly #holds = new Map<string, Hold>();
  #prefetching: Promise<void> = Promise.resolve();

  /** `openCache` is called once there is an image. */
  constructor(openCache: () => ImageCache) {
    super();
    this.#openCache = openCache;
  }

  /** Throws, and changes nothing, if the worker cannot have images. */
  usePolicy({ images, defaultImage }: Policy): void {
    if (images.size > 0) this.#cache ??= this.#openCache();
    this.#policy = images;
    this.#failures.clear();
    const names = [...images.keys()].sort(
      (one, other) => Number(other === defaultImage) - Number(one === defaultImage),
    );
    this.#prefetching = this.#prefetching.then(() => this.#prefetch(names));
  }

  states(): Record<string, ImageState> {
    return Object.fromEntries([...this.#policy].map(([name, { source }]) => [name, this.#stateOf(source)]));
  }

  /** Holds an image for a job, until `release`. Undefined while it is being pulled. Throws if that has failed. */
  async take(name: string, source: string, job: { id: string; sentAtMs: number }): Promise<RootImage | undefined> {
    if (this.#stateOf(source) === 'absent') await this.#look(source);
    const image = this.#pulls.has(source) ? undefined : this.#ready.get(source);
    const hold = image && this.#hold(image);
    if (!hold) {
      const failure = this.#failures.get(source);
      // By the job's own age, or workers that fail slowly could take turns to try for ever.
      if (failure && job.sentAtMs < failure.atMs + FAILURE_MS) throw failure.error;
      this.#awaited.add(source);
      void this.#pull(name, source);
      if (this.#failures.delete(source)) this.emit('change');
      return undefined;
    }
    if (hold.named.size === 0) this.#cache?.markUsed(hold.image);
    hold.jobs.add(job.id);
    if (this.#cache && !hold.named.has(name)) hold.named.set(name, this.#cache.asRoot(hold.image, name));
    return hold.named.get(name);
  }

  release(jobId: string): void {
    for (const hold of this.#holds.values()) if (hold.jobs.delete(jobId)) hold.until = performance.now() + LINGER_MS;
  }

  /** Lets idle images go, keeps the cache within its bound, and notices what other processes have pulled or removed. */
  async maintain(): Promise<void> {
    const cache = this.#cache;
    if (!cache) return;
    for (const [directory, { image, named, jobs, until, release }] of this.#holds) {
      if (jobs.size > 0 || performance.now() < until) continue;
      if (named.size > 0) cache.markUsed(image);
      release();
      this.#holds.delete(directory);
    }
    for (const image of await cache.trim([...this.#ready.values()].map(({ directory }) => directory)))
      this.emit('removed', image);
    const sources = new Set([...this.#policy.values()].map(({ source }) => source));
    for (const source of [...this.#ready.keys()])
      this.#setReady(source, sources.has(source) ? cache.find(source) : undefined);
    for (const source of sources) if (!this.#ready.has(source) && cache.find(source)) await this.#look(source);
    for (const [source, { name, atMs, retryMs }] of this.#failures)
      if (sources.has(source) && Date.now() > atMs + retryMs) void this.#pull(name, source);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.#prefetching, ...this.#pulls.values()]);
    for (const { release } of this.#holds.values()) release();
    this.#holds.clear();
  }

  #stateOf(source: string): ImageState {
    // Also while the worker tries again by itself, so that no job waits for that.
    if (this.#failures.has(source)) return 'failed';
    if (this.#pulls.has(source)) return 'pulling';
    return this.#ready.has(source) ? 'ready' : 'absent';
  }

  /** A cached image does not count if its source on this host has changed since. */
  async #look(source: string): Promise<void> {
    const stamp = await stampOf(source);
    this.#setReady(source, this.#cache?.find(source, stamp));
  }

  #setReady(source: string, image: CachedImage | undefined): void {
    const wasReady = this.#ready.delete(source);
    if (image) this.#ready.set(source, image);
    if (image) this.#failures.delete(source);
    if (wasReady !== this.#ready.has(source)) this.emit('change');
  }

  /** Pulls one image after another while there is room. The rest are pulled when a job needs them. */
  async #prefetch(names: string[]): Promise<void> {
    const sources = names.map((name) => [name, this.#policy.get(name)?.source ?? ''] as const);
    for (const [, source] of sources) await this.#look(source);
    for (const [name, source] of sources) {
      const readyBytes = [...this.#ready.values()].reduce((sum, { bytes }) => sum + bytes, 0);
      if (readyBytes >= (this.#cache?.maxBytes ?? 0) / 2) return;
      if (this.#policy.has(name) && ['absent', 'pulling'].includes(this.#stateOf(source)))
        await this.#pull(name, source);
    }
  }

  #pull(name: string, source: string): Promise<void> {
    const [cache, { signal }] = [this.#cache, this.#closing];
    const known = this.#pulls.get(source);
    if (known || !cache || signal.aborted) return known ?? Promise.resolve();
    this.#ready.delete(source);
    const pulling = pullImage(cache, source, { signal, onProgress: (text) => this.emit('progress', name, text) })
      .then(({ image, release }) => {
        const hold = this.#hold(image);
        if (hold && this.#awaited.has(source)) hold.until = performance.now() + AWAITED_MS;
        release();
        this.#setReady(source, image);
        this.emit('pulled', name, image);
      })
      .catch((error: unknown) => {
        const last = this.#failures.get(source)?.retryMs;
        const retryMs = last ? Math.min(2 * last, RETRY_MS.most) : RETRY_MS.first;
        this.#failures.set(source, { name, error, atMs: Date.now(), retryMs });
        if (!signal.aborted) this.emit('failed', name, messageOf(error));
      })
      .finally(() => {
        this.#pulls.delete(source);
        this.#awaited.delete(source);
        this.emit('change');
      });
    this.#pulls.set(source, pulling);
    this.emit('change');
    return pulling;
  }

  #hold(image: CachedImage): Hold | undefined {
    const known = this.#holds.get(image.directory);
    const release = known ? undefined : this.#cache?.hold(image);
    if (release)
      this.#holds.set(image.directory, {
        image,
        named: new Map(),
        jobs: new Set(),
        until: performance.now() + LINGER_MS,
        release,
      });
    return this.#holds.get(image.directory);
  }
}
