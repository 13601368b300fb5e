const PATIENCE_MS = 300;

/** Waits for work that is likely to be short. If it is not, the caller answers with what there is so far. */
export function orMoment(work: Promise<void> | undefined): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, PATIENCE_MS);
    void Promise.resolve(work).then(() => resolve(clearTimeout(timer)));
  });
}
