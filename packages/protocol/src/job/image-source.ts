// Where an image comes from, written as skopeo writes it.
import { z } from 'zod';
import { quote } from '../encoding/text.ts';
import { kernelText } from '../files/paths.ts';

const SOURCE =
  /^(?:docker:\/\/(?<reference>\w[\w.:/@-]*)|(?<transport>oci|oci-archive|docker-archive):(?<path>[^:]+)(?<tag>:.+)?|dir:(?<directory>.+))$/s;

export interface ImageSource {
  transport: string;
  /** Of a source on this host. */
  path?: string;
  /** With its colon, or empty. */
  tag: string;
  /** Of a source in a registry. */
  reference?: string;
}

export function parseImageSource(source: string): ImageSource {
  const {
    reference,
    directory,
    transport = reference ? 'docker' : 'dir',
    path = directory,
    tag = '',
  } = SOURCE.exec(source)?.groups ?? {};
  return { transport, path, tag, reference };
}

/** A name has no colon, so a flag can take either. */
export function isImageSource(nameOrSource: string): boolean {
  return nameOrSource.includes(':');
}

export const imageSourceSchema = kernelText(4096).refine((source) => SOURCE.test(source), {
  error: ({ input }) =>
    `must be docker://REGISTRY/NAME:TAG, oci:DIRECTORY:TAG, oci-archive:FILE, docker-archive:FILE or dir:DIRECTORY, not ${quote(input)}`,
  abort: true,
});

/** What a worker says of each of its policy's images, best first. */
const imageStateSchema = z.enum(['ready', 'absent', 'pulling', 'failed']);

export type ImageState = z.infer<typeof imageStateSchema>;
