/** Registers something to undo when a service stops. The last one registered is undone first. */
export type Defer = (undo: () => unknown) => void;

/** If `start` fails part of the way, what it had started is stopped. */
export async function startOrUndo<Service>(
  start: (defer: Defer) => Promise<Service>,
): Promise<Service & { stop(): Promise<void> }> {
  const undoing: (() => unknown)[] = [];
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> => {
    stopped ??= undoing.reduceRight<Promise<void>>((earlier, undo) => earlier.finally(undo), Promise.resolve());
    return stopped;
  };
  try {
    return { ...(await start((undo) => undoing.push(undo))), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Undoes what `work` has registered, however it ends. */
export async function withCleanUp<Value>(work: (defer: Defer) => Promise<Value>): Promise<Value> {
  const { value, stop } = await startOrUndo(async (defer) => ({ value: await work(defer) }));
  await stop();
  return value;
}
