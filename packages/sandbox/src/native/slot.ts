import type { SandboxPlan } from '@execfleet/protocol';
import type { CgroupParent } from '../cgroup/parent.ts';
import type { Placement } from '../cgroup/placement.ts';
import { removeCgroup } from '../cgroup/remove.ts';
import type { Listeners } from '../egress/listeners.ts';
import { LauncherClient, type PreparedSandbox } from '../launcher/client.ts';
import { type Launcher, startLauncher } from '../launcher/process.ts';
import { newOwnedName } from './owner-name.ts';
import { type Confinement, Prewarmer } from './prewarm.ts';

export interface SlotJob {
  confinement: Confinement;
  listeners: Listeners;
}

/** One launcher, which runs one job or session at a time, each in a sandbox that is used once. */
export class Slot {
  readonly cgroupParent: CgroupParent;
  readonly prewarmer: Prewarmer;
  /** Resolves once the launcher and its cgroups are gone, with the reason for its failure, or '' after a clean close. */
  readonly ended: Promise<string>;
  alive = true;

  readonly #launcher: Launcher;
  readonly #cgroupName = newOwnedName();
  readonly #client: LauncherClient;

  static async open(placement: Placement): Promise<Slot> {
    const launcher = await startLauncher(placement.command);
    return new Slot(launcher, placement.parentOf(launcher.pid));
  }

  private constructor(launcher: Launcher, cgroupParent: CgroupParent) {
    this.#launcher = launcher;
    this.cgroupParent = cgroupParent;
    this.prewarmer = new Prewarmer(launcher, cgroupParent, this.#cgroupName);
    this.ended = launcher.ended.then(async (reason) => {
      this.alive = false;
      this.prewarmer.stop();
      if (reason) await Promise.all(cgroupParent.directories(this.#cgroupName).map(removeCgroup));
      return reason;
    });
    this.#client = new LauncherClient(launcher, this.ended);
  }

  get landlock(): boolean {
    return this.#launcher.landlock;
  }

  /** Builds a sandbox, unless one is ready, and ends it when `use` is done with it. */
  async withSandbox<Value>(
    plan: SandboxPlan,
    job: SlotJob,
    use: (sandbox: PreparedSandbox) => Promise<Value>,
  ): Promise<Value> {
    const { confinement, listeners } = job;
    if (!this.alive) throw new Error(await this.ended);
    this.prewarmer.provide(plan, confinement, listeners.steps);
    return this.#client.withSandbox(listeners.take, use);
  }

  close(): Promise<string> {
    this.alive = false;
    this.#launcher.close();
    return this.ended;
  }
}
