// A worker's images: which are ready, pulling the others in the background, and holding those that jobs use.
import { EventEmitter } from 'node:events';
import { type CachedImage, type ImageCache, pullImage, stampOf } from '@execfleet/images';
import type { Policy } from '@execfleet/policy';
import { type ImageState, messageOf } from '@execfleet/protocol';
import type { RootImage } from '@execfleet/sandbox';

/** An image stays held this long after its pull or its last job, so that the next job does not find it removed. */
const LINGER_MS = 10_000;
/** For this long after a pull has failed, the image's jobs fail too. The next job then tries again. */
const FAILURE_MS = 30_000;

interface Hold {
  image: CachedImage;
  /** By the image's names. A sandbox is prewarmed for one such object. */
  named: Map<string, RootImage>;
  jobs: Set<string>;
  idleSince: number;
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
  /** These three are by source. */
  readonly #ready = new Map<string, CachedImage>();
  readonly #pulls = new Map<string, Promise<void>>();
  readonly #failures = new Map<string, { error: unknown; at: number }>();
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
  async take(name: string, source: string, jobId: string): Promise<RootImage | undefined> {
    if (this.#stateOf(source) === 'absent') await this.#look(source);
    const image = this.#pulls.has(source) ? undefined : this.#ready.get(source);
    const hold = image && this.#hold(image);
    if (!hold) {
      if (this.#stateOf(source) === 'failed') throw this.#failures.get(source)?.error;
      void this.#pull(name, source);
      return undefined;
    }
    if (hold.named.size === 0) this.#cache?.markUsed(hold.image);
    hold.jobs.add(jobId);
    if (this.#cache && !hold.named.has(name)) hold.named.set(name, this.#cache.asRoot(hold.image, name));
    return hold.named.get(name);
  }

  release(jobId: string): void {
    for (const hold of this.#holds.values()) if (hold.jobs.delete(jobId)) hold.idleSince = performance.now();
  }

  /** Lets idle images go, keeps the cache within its bound, and notices what other processes have pulled or removed. */
  async maintain(): Promise<void> {
    const cache = this.#cache;
    if (!cache) return;
    for (const [directory, { image, named, jobs, idleSince, release }] of this.#holds) {
      if (jobs.size > 0 || performance.now() - idleSince < LINGER_MS) continue;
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
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.#prefetching, ...this.#pulls.values()]);
    for (const { release } of this.#holds.values()) release();
    this.#holds.clear();
  }

  #stateOf(source: string): ImageState {
    if (this.#pulls.has(source)) return 'pulling';
    if (this.#ready.has(source)) return 'ready';
    return performance.now() - (this.#failures.get(source)?.at ?? -Infinity) < FAILURE_MS ? 'failed' : 'absent';
  }

  /** A cached image does not count if its source on this host has changed since. */
  async #look(source: string): Promise<void> {
    const stamp = await stampOf(source);
    this.#setReady(source, this.#cache?.find(source, stamp));
  }

  #setReady(source: string, image: CachedImage | undefined): void {
    const wasReady = this.#ready.delete(source);
    if (image) this.#ready.set(source, image);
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
        this.#hold(image);
        release();
        this.#ready.set(source, image);
        this.emit('pulled', name, image);
      })
      .catch((error: unknown) => {
        this.#failures.set(source, { error, at: performance.now() });
        if (!signal.aborted) this.emit('failed', name, messageOf(error));
      })
      .finally(() => {
        this.#pulls.delete(source);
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
        idleSince: performance.now(),
        release,
      });
    return this.#holds.get(image.directory);
  }
}
