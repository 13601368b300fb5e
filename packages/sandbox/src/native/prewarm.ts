import type { SandboxPlan } from '@execfleet/protocol';
import type { CgroupParent } from '../cgroup/parent.ts';
import type { Launcher } from '../launcher/process.ts';
import { CONTROL, encodeSteps, type Step } from '../launcher/wire.ts';

/** The maximum age of a template or a prewarmed sandbox. It bounds how stale a job's view of the host can be. */
const MAX_AGE_MS = 2000;

/** Building a sandbox takes a core for milliseconds, so it is delayed to let the last job's result go out first. */
const PREWARM_DELAY_MS = 2;

/** The steps for everything but the cgroup and the command. Those of `common` depend on little but the mounts. */
export interface Confinement {
  /** Makes the directories on the host that the steps will need. */
  prepareHost(plan: SandboxPlan): void;
  common(plan: SandboxPlan): Step[];
  own(plan: SandboxPlan, controllers: readonly string[]): Step[];
}

interface Template {
  mounts: string;
  sharedLayer: string | undefined;
  confinement: Confinement;
  madeAt: number;
  /** The job-specific steps, encoded, for the most recent shape of plan. */
  own?: { shape: string; encoded: Buffer };
}

/**
 * Decides how one launcher builds its sandboxes: before their jobs arrive, and from a template, whenever that is safe.
 */
export class Prewarmer {
  readonly #launcher: Launcher;
  readonly #cgroupParent: CgroupParent;
  readonly #cgroupName: string;
  #template: Template | undefined;
  /**
   * The prewarmed sandbox. `subject` is set if it reuses that subject's network namespace, so no other subject may have
   * it.
   */
  #prepared: { shape: string; confinement: Confinement; subject: string | undefined } | undefined;
  #lastSubjects: string[] = [];
  #isBusy = false;
  #ahead: NodeJS.Timeout | undefined;
  #expiry: NodeJS.Timeout | undefined;

  constructor(launcher: Launcher, cgroupParent: CgroupParent, cgroupName: string) {
    this.#launcher = launcher;
    this.#cgroupParent = cgroupParent;
    this.#cgroupName = cgroupName;
  }

  /** Whether this launcher can build the plan's sandbox sooner than others can. */
  isWarmFor(plan: SandboxPlan): boolean {
    return plan.sharedLayer ? this.#template?.sharedLayer === plan.sharedLayer : this.#isPreparedFor(plan);
  }

  #isPreparedFor(plan: SandboxPlan): boolean {
    return this.#prepared?.shape === keysOf(plan).shape && (this.#prepared.subject ?? plan.subject) === plan.subject;
  }

  /** Afterwards the launcher has a sandbox for this plan, or is building one. */
  provide(plan: SandboxPlan, confinement: Confinement, listeners: Step[]): void {
    this.#isBusy = true;
    const isOneOfMany = this.#ahead !== undefined || plan.sharedLayer !== undefined;
    clearTimeout(this.#ahead);
    this.#ahead = undefined;
    const isReady = this.#isPreparedFor(plan) && this.#prepared?.confinement === confinement;
    if (isReady) this.#prepared = undefined;
    this.#lastSubjects = [plan.subject, ...this.#lastSubjects.slice(0, 1)];
    if (isReady) return;
    this.#discardPrepared();
    if (this.#hasTemplateFor(plan, confinement)) this.#copyTemplate(plan, confinement, !this.#isOneSubject());
    else if (isOneOfMany && this.#canHaveTemplate(plan)) {
      this.#makeTemplate(plan, confinement);
      this.#copyTemplate(plan, confinement, false);
    } else {
      this.#retireTemplate();
      const steps = [
        ...confinement.common(plan),
        ...this.#cgroupParent.commonSteps,
        ...this.#ownSteps(plan, confinement),
        ...listeners,
      ];
      this.#launcher.send(CONTROL.prepare, steps);
    }
  }

  /** Builds a sandbox for another job like the one that has just ended, while the worker is busy with Redis. */
  prepareAhead(plan: SandboxPlan, confinement: Confinement): void {
    this.#isBusy = false;
    // The layer may change before the next step, and is removed with its job.
    if (plan.sharedLayer) this.#expireLater();
    else if (this.#canHaveTemplate(plan))
      this.#ahead = setTimeout(() => this.#buildAhead(plan, confinement), PREWARM_DELAY_MS).unref();
  }

  stop(): void {
    clearTimeout(this.#ahead);
    clearTimeout(this.#expiry);
  }

  #buildAhead(plan: SandboxPlan, confinement: Confinement): void {
    this.#ahead = undefined;
    const isNew = !this.#hasTemplateFor(plan, confinement);
    if (isNew) this.#makeTemplate(plan, confinement);
    // Where subjects take turns, a sandbox that any of them can use is worth a new network namespace.
    const keepsNetwork = !isNew && this.#isOneSubject();
    this.#copyTemplate(plan, confinement, !keepsNetwork);
    this.#prepared = { shape: keysOf(plan).shape, confinement, subject: keepsNetwork ? plan.subject : undefined };
    this.#expireLater();
  }

  #expireLater(): void {
    this.#expiry ??= setTimeout(() => this.#expire(), MAX_AGE_MS).unref();
    this.#expiry.refresh();
  }

  /** Whether the last two jobs had the same subject. */
  #isOneSubject(): boolean {
    return this.#lastSubjects[0] === this.#lastSubjects[1];
  }

  #canHaveTemplate(plan: SandboxPlan): boolean {
    const { mounts, egress, dockerSocket, isRoot, layers, sharedLayer, stdinFile, isSession } = plan;
    // A session would keep the template, and its view of the host, for hours.
    if (isSession) return false;
    // A template has let go of the host, where these are.
    if (layers?.some((layer) => layer !== sharedLayer) || stdinFile) return false;
    // A copy of a template shares its root with the other copies.
    if (isRoot) return false;
    // Jobs change host directories and workspaces, so those are looked at when the job that mounts them starts.
    if (mounts.some(({ kind }) => kind === 'host' || kind === 'workspace')) return false;
    // Listeners are served under one job's rules. Without the pids controller, the rlimit on processes would count the
    // zygote too.
    return !egress && !dockerSocket && this.#cgroupParent.controllers.includes('pids');
  }

  #hasTemplateFor(plan: SandboxPlan, confinement: Confinement): boolean {
    const template = this.#template;
    if (template?.confinement !== confinement || performance.now() - template.madeAt > MAX_AGE_MS) return false;
    return template.mounts === keysOf(plan).mounts && this.#canHaveTemplate(plan);
  }

  #makeTemplate(plan: SandboxPlan, confinement: Confinement): void {
    this.#retireTemplate();
    // A copy is read-only, so it needs its mount points made for it.
    const fromOwn = this.#ownSteps(plan, confinement).flatMap((step): Step[] => {
      if (step[0] === 'mount' || step[0] === 'bind' || step[0] === 'directory') return [['directory', step[1]]];
      return step[0] === 'map-user' || step[0] === 'identity' ? [step] : [];
    });
    const cgroups = this.#cgroupParent.directories('').map((parent) => parent.slice(0, -1));
    // An ordinary user may mount a /proc only where there is one already.
    const kept = ['/proc', '/dev/null', ...cgroups, ...(plan.layers ?? [])].map((path): Step => ['keep', path]);
    this.#launcher.send(CONTROL.template, [
      ...confinement.common(plan),
      ...this.#cgroupParent.commonSteps,
      ...fromOwn,
      ...kept,
    ]);
    this.#template = {
      mounts: keysOf(plan).mounts,
      sharedLayer: plan.sharedLayer,
      confinement,
      madeAt: performance.now(),
    };
  }

  #copyTemplate(plan: SandboxPlan, confinement: Confinement, needsNewNetwork: boolean): void {
    const template = this.#template as Template;
    const { shape } = keysOf(plan);
    if (template.own?.shape !== shape)
      template.own = { shape, encoded: Buffer.from(encodeSteps(this.#ownSteps(plan, confinement))) };
    const { encoded } = template.own;
    this.#launcher.send(CONTROL.prepare, needsNewNetwork ? Buffer.concat([encoded, NEW_NETWORK]) : encoded);
  }

  #ownSteps(plan: SandboxPlan, confinement: Confinement): Step[] {
    return [
      ...this.#cgroupParent.steps(this.#cgroupName, plan.limits, plan.isSession),
      ...confinement.own(plan, this.#cgroupParent.controllers),
    ];
  }

  // While a job is running, the zygote still needs the template.
  #expire(): void {
    if (this.#isBusy) return;
    this.#discardPrepared();
    this.#retireTemplate();
  }

  #discardPrepared(): void {
    if (this.#prepared) this.#launcher.send(CONTROL.done);
    this.#prepared = undefined;
  }

  #retireTemplate(): void {
    if (this.#template) this.#launcher.send(CONTROL.retire);
    this.#template = undefined;
  }
}

const NEW_NETWORK = Buffer.from(encodeSteps([['new-network']]));

const keys = new WeakMap<SandboxPlan, { mounts: string; shape: string }>();

/**
 * A plan's shape is everything that is fixed when its sandbox is built. Plans of one shape can use the same prewarmed
 * sandbox.
 */
function keysOf(plan: SandboxPlan): { mounts: string; shape: string } {
  let found = keys.get(plan);
  if (!found) {
    const mounts = JSON.stringify([
      plan.mounts,
      plan.image,
      plan.isRoot,
      Math.ceil(plan.limits.cpus),
      plan.sharedLayer,
    ]);
    const { limits, removableIn, egress, dockerSocket, layers, stdinFile, pty, openStdin, isSession } = plan;
    const own = [limits, removableIn, egress, dockerSocket, layers, stdinFile, pty, openStdin, isSession];
    found = { mounts, shape: mounts + JSON.stringify(own) };
    keys.set(plan, found);
  }
  return found;
}
