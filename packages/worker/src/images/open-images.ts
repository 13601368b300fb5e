import { openImageCache } from '@execfleet/images';
import { throttleErrors } from '@execfleet/runtime';
import type { Sandbox } from '@execfleet/sandbox';
import type { Store } from '@execfleet/store';
import type { Logger } from 'pino';
import type { WorkerConfig } from '../config.ts';
import { WorkerImages } from './worker-images.ts';

/** A worker's images, with what happens to them logged and audited. */
export function openImages(
  config: WorkerConfig,
  sandbox: Sandbox,
  store: Store,
  log: Logger,
  worker: string,
): WorkerImages {
  const images = new WorkerImages(() => openImageCache(sandbox, config.imageDirectory, config.imageCacheBytes));
  const report = config.onImageProgress ?? ((image, progress) => log.info({ image, progress }, 'pulling an image'));
  const onError = throttleErrors((reason) => log.error({ reason }, 'could not audit a change of images'));
  const audit = (kind: string, payload: object): void =>
    void store.auditEvent(kind, { ...payload, worker }).catch(onError);
  return images
    .on('progress', report)
    .on('pulled', (image, { sha256, source, bytes }) => {
      report(image, `ready, as sha256:${sha256}`);
      audit('image.pulled', { image, source, imageSha256: sha256, bytes });
    })
    .on('failed', (image, reason) => {
      if (!config.onImageProgress) log.error({ image, reason }, 'could not pull an image');
      audit('image.pull_failed', { image, reason });
    })
    .on('removed', ({ sha256 }) => audit('image.removed', { imageSha256: sha256 }));
}
