import { isPlainObject, type JobInput, nameSchema, parseOrThrow, workspacePathSchema } from '@execfleet/protocol';
import { type OpenBlobs, readRef } from './blobs.ts';
import type { Client, JobHandle, SubmitOptions, Workspace } from './client.ts';
import { filesOn, LONG, operateBy } from './files.ts';

/** Submits the job that `make` gives, after those that were asked for earlier in the same workspace. */
export type SubmitInTurn = (name: string, make: () => Promise<unknown>, options: SubmitOptions) => Promise<JobHandle>;

export function workspaceOn(
  client: Pick<Client, 'run' | 'submit'>,
  submitInTurn: SubmitInTurn,
  openBlobs: OpenBlobs,
  given: string,
): Workspace {
  const name = parseOrThrow(nameSchema, given, "the workspace's name");
  const inHere = (job: JobInput): JobInput => (isPlainObject(job) ? { ...job, workspace: name } : job);
  const operate = operateBy((make, options) => submitInTurn(name, () => make().then(inHere), options));
  return {
    name,
    run: (job, options) => client.run(inHere(job), options),
    submit: (job, options) => client.submit(inHere(job), options),
    ...filesOn(operate, openBlobs, workspacePathSchema),
    snapshot: async (options) => readRef((await operate({ operation: { kind: 'snapshot' }, ...LONG }, options)).stored),
    async restore(snapshot, options) {
      await operate({ operation: { kind: 'restore', snapshot: readRef(snapshot) }, ...LONG }, options);
    },
    delete: async (options) => void (await operate({ operation: { kind: 'delete' } }, options)),
  };
}
