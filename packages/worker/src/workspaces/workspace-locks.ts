type Named = { subject: string; name: string };

const keyOf = ({ subject, name }: Named): string => `${name} ${subject}`;

/**
 * Redis lets one job at a time into a workspace. These locks do the same for the worker's own snapshots, of which Redis
 * knows nothing until they are complete.
 */
export class WorkspaceLocks {
  readonly #last = new Map<string, { released: Promise<void>; onWanted?(): void }>();

  isHeld(workspace: Named): boolean {
    return this.#last.has(keyOf(workspace));
  }

  /** Resolves, in the order of the calls, to a function that releases it. `onWanted` hears of the next call. */
  async acquire(workspace: Named, onWanted?: () => void): Promise<() => void> {
    const key = keyOf(workspace);
    const previous = this.#last.get(key);
    let release = (): void => {};
    const released = new Promise<void>((resolve) => {
      release = resolve;
    });
    const own = { released, onWanted };
    this.#last.set(key, own);
    previous?.onWanted?.();
    await previous?.released;
    return () => {
      if (this.#last.get(key) === own) this.#last.delete(key);
      release();
    };
  }

  /** Resolves once all who hold or await a lock now have released it. */
  async settled(): Promise<void> {
    await Promise.all([...this.#last.values()].map(({ released }) => released));
  }
}
