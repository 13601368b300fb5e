// All the inputs of a job, with those of its steps.
import { quote } from '../encoding/text.ts';
import { type AllInputs, type Content, type Inputs, inTransferOrder, writtenInputs } from '../files/contents.ts';
import type { Reference, References } from '../files/references.ts';
import { commandsOfStep } from '../steps/step-commands.ts';
import type { JobStep } from '../steps/step-fields.ts';
import { writeSteps } from '../steps/written-steps.ts';

type WithSteps<Fields> = Fields & { steps?: JobStep[] };

/** The inline inputs, in the order in which their bytes are stored and sent. */
export function contentsOf({ stdin, files, steps = [] }: WithSteps<Inputs>): Content[] {
  return [
    ...(stdin ? [stdin] : []),
    ...inTransferOrder(files).map(([, file]) => file),
    ...steps.flatMap(contentsOfStep),
  ];
}

function contentsOfStep(step: JobStep): Content[] {
  const { stdout, checker = {} } = step.expect ?? {};
  const expected = stdout && 'sha256' in stdout ? [stdout] : [];
  return [...contentsOf(step), ...expected, ...contentsOf(checker), ...contentsOf(step.interactor ?? {})];
}

export function inputBytesOf(job: WithSteps<Inputs>): number {
  return contentsOf(job).reduce((sum, { bytes }) => sum + bytes, 0);
}

/** The inverse of reading a job's inputs: the fields that hold them, with their bytes in base64. */
export function writeInputs(job: WithSteps<AllInputs>, contents: readonly Buffer[]): object {
  let at = 0;
  const next = (): string | undefined => contents[at++]?.toString('base64');
  return { ...writtenInputs(job, next), ...(job.steps && { steps: writeSteps(job.steps, next) }) };
}

/** Each blob and tree that a job needs, once, with the first field that names it. */
export function referencesOf(
  job: WithSteps<{ references?: References; operation?: { snapshot?: string } }>,
): Reference[] {
  const snapshot = job.operation?.snapshot;
  const all = [
    ...(snapshot ? [{ ref: snapshot, isTree: true, field: 'operation.snapshot' }] : []),
    ...referencesIn(job.references, ''),
    ...(job.steps ?? []).flatMap(referencesOfStep),
  ];
  const seen = new Set<string>();
  return all.filter(({ ref, isTree }) => seen.size < seen.add(`${isTree} ${ref}`).size);
}

function referencesOfStep(step: JobStep, at: number): Reference[] {
  const stdout = step.expect?.stdout;
  return [
    ...commandsOfStep(step, at).flatMap(([field, { references }]) => referencesIn(references, `${field}.`)),
    ...(stdout && 'blob' in stdout ? [{ ref: stdout.blob, isTree: false, field: `steps[${at}].expect.stdout` }] : []),
  ];
}

function referencesIn({ stdin, files = {} }: References = {}, prefix: string): Reference[] {
  return [
    ...(stdin ? [{ ref: stdin.blob, isTree: false, field: `${prefix}stdin` }] : []),
    ...Object.entries(files).map(([path, file]) => ({
      ref: 'tree' in file ? file.tree : file.blob,
      isTree: 'tree' in file,
      field: `${prefix}files[${quote(path)}]`,
    })),
  ];
}
