// Which of its policy's languages a worker can run.
import { EventEmitter } from 'node:events';
import { findToolchain, type LanguageFinding, type Policy, type Toolchain } from '@execfleet/policy';
import { type ImageState, messageOf, type OfferedLanguage } from '@execfleet/protocol';
import type { Sandbox } from '@execfleet/sandbox';
import type { Logger } from 'pino';
import type { WorkerImages } from '../images/worker-images.ts';

/** Holds an image, as a job would, while it is searched. */
const HOLDER = 'languages';

interface Searched {
  policy: Policy;
  sandbox: Sandbox;
}

export class WorkerLanguages extends EventEmitter<{ change: [] }> {
  readonly #images: WorkerImages;
  readonly #log: Logger;
  #rules: Searched | undefined;
  /** Under the present rules. A finding outlasts its image's place in the cache, since a job can have that pulled again. */
  #findings = new Map<string, LanguageFinding>();
  /** The images' states at the last search. One that has stayed ready is not held, and so kept in the cache, again. */
  #states: Record<string, ImageState> = {};
  #offered: Record<string, OfferedLanguage> = {};
  #searching: Promise<void> = Promise.resolve();

  constructor(images: WorkerImages, log: Logger) {
    super();
    this.#images = images;
    this.#log = log;
    images.on('change', () => void this.#searchSoon());
  }

  get offered(): Record<string, OfferedLanguage> | undefined {
    return Object.keys(this.#offered).length > 0 ? this.#offered : undefined;
  }

  /** Resolves once the search has ended. What was offered stays on offer until then. */
  useRules(rules: Searched): Promise<void> {
    this.#rules = rules;
    this.#findings = new Map();
    return this.#searchSoon();
  }

  close(): Promise<void> {
    this.#rules = undefined;
    return this.#searching;
  }

  #searchSoon(): Promise<void> {
    this.#searching = this.#searching.then(() => this.#search());
    return this.#searching;
  }

  async #search(): Promise<void> {
    const [rules, findings, states] = [this.#rules, this.#findings, this.#images.states()];
    const offered: [string, OfferedLanguage][] = [];
    for (const [name, toolchains] of rules?.policy.languages ?? []) {
      if (!rules || rules !== this.#rules) return;
      const finding = await this.#find(toolchains, rules, findings.get(name)).catch((error: unknown) => ({
        problem: messageOf(error),
      }));
      findings.set(name, finding);
      if ('offered' in finding) offered.push([name, finding.offered]);
      else this.#log.debug({ language: name, reason: finding.problem }, 'a language is not offered');
    }
    if (!rules || rules !== this.#rules) return;
    this.#states = states;
    this.#offered = Object.fromEntries(offered);
    this.emit('change');
  }

  async #find(
    toolchains: Toolchain[],
    { policy, sandbox }: Searched,
    last?: LanguageFinding,
  ): Promise<LanguageFinding> {
    const name = toolchains[0]?.image ?? policy.defaultImage;
    if (name === undefined) return last ?? findToolchain(toolchains, policy, sandbox);
    const source = policy.images.get(name)?.source;
    if (source === undefined) return { problem: `the policy has no image ${name}` };
    const state = this.#images.states()[name];
    if (last && state === 'ready' && this.#states[name] === 'ready') return last;
    // No job asks for an image whose language is not on offer, so one that the worker has not fetched is asked for here.
    const mustPull = state === 'absent' && !last && name !== policy.defaultImage;
    const image =
      (state === 'ready' || mustPull) && (await this.#images.take(name, source, { id: HOLDER, sentAtMs: 0 }));
    if (!image) return (state !== 'failed' && last) || { problem: `the image ${name} is not on this worker` };
    try {
      const finding = await findToolchain(toolchains, policy, sandbox.inImage(image));
      return 'offered' in finding ? { offered: { ...finding.offered, imageDigest: image.sha256 } } : finding;
    } finally {
      this.#images.release(HOLDER);
    }
  }
}
