// Joins a program and its interactor, each in a sandbox of its own. Everything passes through the worker, which
// therefore knows for certain which side stopped first.
import { KIB, type StepResult } from '@execfleet/protocol';
import type { JobControls, Run, RunHooks } from '@execfleet/sandbox';

/** About what a pipe holds. A side that is further ahead of its reader has to wait. */
const MOST_UNREAD_BYTES = 64 * KIB;

type SideName = NonNullable<StepResult['endedFirst']>;

export type SideHooks = Required<Pick<RunHooks, 'beforeStart' | 'onStart' | 'onOutput' | 'onStdoutEnd'>>;

/** Neither function may reject. */
export async function interact(
  runProgram: (hooks: SideHooks) => Promise<Run>,
  runInteractor: (hooks: SideHooks) => Promise<Run>,
): Promise<{ program: Run; interactor: Run; endedFirst: SideName }> {
  const ended: SideName[] = [];
  const toInteractor = new Pipe(() => ended.push('interactor'));
  const toProgram = new Pipe(() => ended.push('program'));
  // Neither side's clock starts while the other's files are still being fetched.
  const unready = new Set<SideName>(['program', 'interactor']);
  let release = (): void => {};
  const bothReady = new Promise<void>((resolve) => {
    release = resolve;
  });
  function arrive(name: SideName): Promise<void> {
    if (unready.delete(name) && unready.size === 0) release();
    return bothReady;
  }

  async function runSide(name: SideName, run: typeof runProgram, input: Pipe, output: Pipe): Promise<Run> {
    function onStdoutEnd(): void {
      ended.push(name);
      output.end();
    }
    const ran = await run({
      beforeStart: () => arrive(name),
      onStart(controls) {
        input.setReader(controls);
        output.setWriter(controls);
      },
      onOutput: (stream, piece) => stream === 'stdout' && output.write(piece),
      onStdoutEnd,
    });
    onStdoutEnd();
    input.dropAll();
    void arrive(name);
    return ran;
  }
  const [program, interactor] = await Promise.all([
    runSide('program', runProgram, toProgram, toInteractor),
    runSide('interactor', runInteractor, toInteractor, toProgram),
  ]);
  return { program, interactor, endedFirst: ended[0] ?? 'program' };
}

/** Once the reader has gone, what is written is dropped. The writer gets no SIGPIPE, so it can still give its verdict. */
class Pipe {
  readonly #onReaderGone: () => void;
  #reader: JobControls | undefined;
  #writer: JobControls | undefined;
  #unread: Buffer[] = [];
  #unreadBytes = 0;
  #isHeld = false;
  #isSending = false;
  #state: 'open' | 'ending' | 'closed' = 'open';

  constructor(onReaderGone: () => void) {
    this.#onReaderGone = onReaderGone;
  }

  setReader(controls: JobControls): void {
    this.#reader = controls;
    void this.#send();
  }

  setWriter(controls: JobControls): void {
    this.#writer = controls;
  }

  write(piece: Buffer): void {
    if (this.#state !== 'open') return;
    this.#unread.push(piece);
    this.#unreadBytes += piece.length;
    this.#hold(this.#unreadBytes > MOST_UNREAD_BYTES);
    void this.#send();
  }

  end(): void {
    if (this.#state === 'open') this.#state = 'ending';
    void this.#send();
  }

  dropAll(): void {
    [this.#state, this.#unread, this.#unreadBytes] = ['closed', [], 0];
    this.#hold(false);
  }

  async #send(): Promise<void> {
    const reader = this.#reader;
    if (!reader || this.#isSending) return;
    this.#isSending = true;
    while (this.#unread.length > 0) {
      const data = Buffer.concat(this.#unread.splice(0));
      this.#unreadBytes = 0;
      this.#hold(false);
      if (await reader.write(data)) continue;
      this.#onReaderGone();
      this.dropAll();
    }
    this.#isSending = false;
    if (this.#state !== 'ending') return;
    this.#state = 'closed';
    await reader.endInput();
  }

  #hold(isHeld: boolean): void {
    if (isHeld !== this.#isHeld) this.#writer?.holdOutput(isHeld);
    this.#isHeld = isHeld;
  }
}
