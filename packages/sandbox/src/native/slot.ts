import { type SandboxPlan, sha256 } from '@execfleet/protocol';
import type { CgroupParent } from '../cgroup/parent.ts';
import type { Placement } from '../cgroup/placement.ts';
import { removeCgroup } from '../cgroup/remove.ts';
import type { Listeners } from '../egress/listeners.ts';
import { LauncherClient, type PreparedSandbox } from '../launcher/client.ts';
import { type Launcher, startLauncher } from '../launcher/process.ts';
import { CONTROL, encodeSteps } from '../launcher/wire.ts';
import { mountPointsFor } from '../steps/template.ts';
import { newOwnedName } from './owner-name.ts';
import { type Base, isSameBase, type SandboxSteps } from './sandbox-steps.ts';

export interface SlotJob {
  steps: SandboxSteps;
  listeners: Listeners;
  /** Its command comes only later, so the launcher is to begin without it. */
  isAhead?: boolean;
}

/** One launcher, which runs one job or session at a time, each in a sandbox that is used once. */
export class Slot {
  readonly cgroupParent: CgroupParent;
  /** Resolves once the launcher and its cgroups are gone, with the reason for its failure, or '' after a clean close. */
  readonly ended: Promise<string>;
  alive = true;
  /** That of its last sandbox. If it has a template, the launcher begins the next one on it. */
  base: Base | undefined;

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
    this.ended = launcher.ended.then(async (reason) => {
      this.alive = false;
      if (reason) await Promise.all(cgroupParent.directories(this.#cgroupName).map(removeCgroup));
      return reason;
    });
    this.#client = new LauncherClient(launcher, this.ended);
  }

  get landlock(): boolean {
    return this.#launcher.landlock;
  }

  /** Builds a sandbox, and ends it when `use` is done with it. */
  async withSandbox<Value>(
    plan: SandboxPlan,
    job: SlotJob,
    use: (sandbox: PreparedSandbox) => Promise<Value>,
  ): Promise<Value> {
    const { steps, listeners } = job;
    const { cgroupParent } = this;
    if (!this.alive) throw new Error(await this.ended);
    if (!isSameBase(this.base, steps.base)) this.#sendBase(steps.base);
    this.#launcher.send(CONTROL.prepare, [
      ...cgroupParent.limitSteps(this.#cgroupName, plan.limits, plan.isSession),
      ...steps.own(cgroupParent.controllers),
      ...listeners.steps,
    ]);
    if (job.isAhead) this.#launcher.flush();
    return this.#client.withSandbox(listeners.take, use);
  }

  #sendBase(base: Base): void {
    const { template, root, trust, rest } = base;
    const cgroup = this.cgroupParent.baseSteps(this.#cgroupName);
    const shared = root + encodeSteps(this.cgroupParent.templateSteps);
    const first = template ? template.encoded + shared + encodeSteps(mountPointsFor(cgroup)) : shared;
    const end = template
      ? encodeSteps([['end-template', sha256(`${first}${trust?.sha256} ${template.hostVersion}`)]])
      : '';
    this.#launcher.send(CONTROL.base, Buffer.from(first + (trust?.encoded ?? '') + end + rest + encodeSteps(cgroup)));
    this.base = base;
  }

  close(): Promise<string> {
    this.alive = false;
    this.#launcher.close();
    return this.ended;
  }
}
