import type { JobHandle } from 'execfleet';

/** Gives a function that waits for a job's output to match, after the last match. */
export function watching(job: JobHandle) {
  const chunks = job.output();
  let unmatched = '';
  return async function sees(pattern: RegExp): Promise<RegExpExecArray> {
    for (;;) {
      const match = pattern.exec(unmatched);
      if (match) {
        unmatched = unmatched.slice(match.index + match[0].length);
        return match;
      }
      const { value, done } = await chunks.next();
      if (done) throw new Error(`the job ended without printing ${pattern}: ${JSON.stringify(unmatched)}`);
      unmatched += value.text;
    }
  };
}

/** A shell job that leaves Python's file server on this port, and ends once that is listening. */
export const serving = (port: number) => ({
  shell: `python3 -u -m http.server ${port} > /tmp/server.log 2>&1 & until grep -q Serving /tmp/server.log; do sleep 0.01; done`,
});
