import type { CommandPlan } from '@execfleet/protocol';
import type { CgroupHome } from './cgroup/home.ts';
import { newCgroupName } from './cgroup/ownership.ts';
import type { Placement } from './cgroup/placement.ts';
import { removeCgroup } from './cgroup/remove.ts';
import { commandSteps } from './command-steps.ts';
import type { Doors } from './egress/doors.ts';
import { type Report, reportSchema } from './ending.ts';
import { type JobListener, type Launcher, startLauncher } from './launcher.ts';
import type { Lease } from './lease.ts';
import { CONTROL, type Step } from './wire.ts';

/** How long a sandbox built ahead waits for a job, and so how old its view of the host can be. */
const PREPARED_FOR_MS = 2000;

/** Past the job's own timeout by this much, the sandbox itself is taken to be stuck. */
const OVERDUE_MS = 30_000;
const SECOND_CHANCE_MS = 5000;

/** The steps for everything but the cgroup and the command. */
export type Confinement = (plan: CommandPlan, controllers: readonly string[]) => Step[];

export interface SlotJob extends Pick<JobListener, 'stdout' | 'stderr'> {
  confinement: Confinement;
  doors: Doors;
  signal: AbortSignal | undefined;
}

/** One launcher, which runs one job at a time, each in a sandbox that is used once. */
export class Slot {
  readonly home: CgroupHome;
  /** Resolves once the launcher and its cgroups are gone, to why, or to '' after a clean close. */
  readonly ended: Promise<string>;
  alive = true;

  readonly #launcher: Launcher;
  readonly #cgroupName = newCgroupName();
  #prepared: { shape: string; confinement: Confinement; expiry: NodeJS.Timeout } | undefined;
  #failRun: ((error: Error) => void) | undefined;

  static async open(placement: Placement): Promise<Slot> {
    const launcher = await startLauncher(placement.command);
    return new Slot(launcher, placement.homeOf(launcher.pid));
  }

  private constructor(launcher: Launcher, home: CgroupHome) {
    this.#launcher = launcher;
    this.home = home;
    this.ended = launcher.ended.then(async (reason) => {
      this.alive = false;
      clearTimeout(this.#prepared?.expiry);
      if (reason) await Promise.all(home.directories(this.#cgroupName).map(removeCgroup));
      this.#failRun?.(new Error(reason || 'it was closed while the job ran'));
      return reason;
    });
  }

  get landlock(): boolean {
    return this.#launcher.landlock;
  }

  isPreparedFor(plan: CommandPlan): boolean {
    return this.#prepared?.shape === shapeOf(plan);
  }

  /** Builds a sandbox for another job like this one, while the worker is busy with Redis. */
  prepareAhead(plan: CommandPlan, confinement: Confinement): void {
    // Jobs change host directories, so those are looked at when the job that mounts them starts.
    if (!this.alive || plan.mounts.some(({ kind }) => kind === 'host')) return;
    // Its doors are served for one job, by that job's rules.
    if (plan.egress || plan.dockerSocket) return;
    this.#prepare(plan, confinement, []);
    this.#prepared = {
      shape: shapeOf(plan),
      confinement,
      expiry: setTimeout(() => this.#discardPrepared(), PREPARED_FOR_MS).unref(),
    };
  }

  /** Rejects if the launcher fails or ends before it has reported. */
  async run(plan: CommandPlan, lease: Lease, { confinement, doors, signal, ...output }: SlotJob): Promise<Report> {
    const launcher = this.#launcher;
    if (!this.alive) throw new Error(await this.ended);
    if (!this.isPreparedFor(plan) || this.#prepared?.confinement !== confinement) {
      this.#discardPrepared();
      this.#prepare(plan, confinement, doors.steps);
    }
    // A lease that has run out keeps the command from starting at all.
    launcher.send(CONTROL.run, [...commandSteps(plan), ['lease', lease.endsAtUs]]);
    this.#forgetPrepared();

    const renew = (): void => launcher.send(CONTROL.lease, [['lease', lease.endsAtUs]]);
    const stop = (): void => launcher.send(CONTROL.stop);
    // Two stages, so that a worker that was itself frozen first reads a report that is waiting.
    let watchdog = setTimeout(
      () => {
        watchdog = setTimeout(launcher.kill, SECOND_CHANCE_MS);
      },
      plan.limits.timeoutMs + plan.limits.graceMs + OVERDUE_MS,
    );
    lease.on('moved', renew);
    if (signal?.aborted) stop();
    signal?.addEventListener('abort', stop);
    try {
      const json = await new Promise<string>((report, fail) => {
        this.#failRun = fail;
        launcher.listen({ ...output, listening: doors.take, report });
      });
      return reportSchema.parse(JSON.parse(json));
    } finally {
      clearTimeout(watchdog);
      lease.off('moved', renew);
      signal?.removeEventListener('abort', stop);
      launcher.listen(undefined);
      this.#failRun = undefined;
    }
  }

  close(): Promise<string> {
    this.alive = false;
    this.#launcher.close();
    return this.ended;
  }

  #prepare(plan: CommandPlan, confinement: Confinement, doors: Step[]): void {
    const cgroup = this.home.steps(this.#cgroupName, plan.limits);
    this.#launcher.send(CONTROL.prepare, [...cgroup, ...confinement(plan, this.home.controllers), ...doors]);
  }

  #discardPrepared(): void {
    if (this.#prepared) this.#launcher.send(CONTROL.stop);
    this.#forgetPrepared();
  }

  #forgetPrepared(): void {
    clearTimeout(this.#prepared?.expiry);
    this.#prepared = undefined;
  }
}

/** Everything in a plan that is settled before the command is named. */
function shapeOf({ mounts, limits, removableIn, egress, dockerSocket }: CommandPlan): string {
  return JSON.stringify([mounts, limits, removableIn, egress, dockerSocket]);
}
