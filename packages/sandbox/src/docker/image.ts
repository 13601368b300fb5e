// Reads an image's files through a container that runs no job. An image never changes, so each answer is cached.
import { createHash } from 'node:crypto';
import { constants } from 'node:fs';
import type { SendRequest } from '../files/file-transfer.ts';
import { LauncherClient } from '../launcher/client.ts';
import { type InspectedEntry, inspect } from '../launcher/inspect.ts';
import type { Launcher } from '../launcher/process.ts';
import type { Step } from '../launcher/wire.ts';
import { isProgram } from '../rootfs/host-files.ts';
import { MAX_HASHED_BYTES } from '../rootfs/program-digest.ts';
import type { Engine } from './engine.ts';
import { type ContainerSetup, runFlags } from './flags.ts';

const MAX_CACHED_PATHS = 20_000;
const IDLE_MS = 10_000;

/** These are mounted afresh in each container, and so are no part of the image. */
const VIRTUAL_FILESYSTEMS = /^\/(proc|sys|dev)(\/|$)/;

export class Image {
  readonly #start: () => Promise<Launcher>;
  readonly #entries = new Map<string, Promise<InspectedEntry>>();
  readonly #digests = new Map<string, string | null>();
  #inspector: { launcher: Launcher; client: LauncherClient } | undefined;
  #lastUse: Promise<unknown> = Promise.resolve();
  #idle: NodeJS.Timeout | undefined;
  landlock = false;

  constructor(engine: Engine, setup: ContainerSetup) {
    this.#start = () => engine.start(runFlags(setup, '--inspect-image', []));
  }

  /** What is at `path`. A link in any of its directories makes it absent, so the caller follows links itself. */
  async lstat(path: string): Promise<InspectedEntry> {
    if (VIRTUAL_FILESYSTEMS.test(path)) return {};
    for (let end = path.indexOf('/', 1); end >= 0; end = path.indexOf('/', end + 1)) {
      const { entry } = await this.#cachedLstat(path.slice(0, end));
      if ((Number(entry?.mode ?? 0) & constants.S_IFMT) !== constants.S_IFDIR) return {};
    }
    return this.#cachedLstat(path);
  }

  /** The file's SHA-256, or null unless it is a program that a job can read. */
  async digest(path: string): Promise<string | null> {
    const { entry, bytes = 0n } = await this.lstat(path);
    if (!isProgram(entry) || bytes > MAX_HASHED_BYTES) return null;
    if (this.#digests.has(path)) return this.#digests.get(path) ?? null;
    return this.#withInspector(async (request) => {
      const hash = createHash('sha256');
      let read = 0;
      const next = async (step: Step): Promise<Buffer> => (await request(step)).subarray(4);
      for (let piece = await next(['open', path]); piece.length > 0; piece = await next(['more'])) {
        hash.update(piece);
        read += piece.length;
      }
      const digest = BigInt(read) === bytes ? hash.digest('hex') : null;
      this.#digests.set(path, digest);
      return digest;
    });
  }

  /** Jobs that ask about one path at the same time share one request. A request that fails is not cached. */
  #cachedLstat(path: string): Promise<InspectedEntry> {
    const cached = this.#entries.get(path);
    if (cached) return cached;
    if (this.#entries.size >= MAX_CACHED_PATHS) this.#entries.clear();
    const asked = this.#withInspector((request) => inspect(request, path));
    this.#entries.set(path, asked);
    asked.catch(() => this.#entries.delete(path));
    return asked;
  }

  #withInspector<Value>(use: (request: SendRequest) => Promise<Value>): Promise<Value> {
    const used = this.#lastUse.then(async () => {
      clearTimeout(this.#idle);
      const { launcher, client } = this.#inspector ?? (await this.#open());
      const value = await client.withSandbox(
        () => false,
        ({ sendRequest }) => use(sendRequest),
      );
      this.#idle = setTimeout(() => this.#forget(launcher).close(), IDLE_MS).unref();
      return value;
    });
    this.#lastUse = used.catch(() => {});
    return used;
  }

  async #open(): Promise<{ launcher: Launcher; client: LauncherClient }> {
    const launcher = await this.#start();
    this.landlock = launcher.landlock;
    void launcher.ended.then(() => this.#forget(launcher));
    this.#inspector = { launcher, client: new LauncherClient(launcher, launcher.ended) };
    return this.#inspector;
  }

  #forget(launcher: Launcher): Launcher {
    if (this.#inspector?.launcher === launcher) this.#inspector = undefined;
    return launcher;
  }
}
