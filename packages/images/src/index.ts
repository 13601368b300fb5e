export type { CachedImage, ImageCache } from './cache.ts';
export { makeImageDirectory, openImageCache } from './open-cache.ts';
export { missingPrograms } from './programs.ts';
export { type PullOptions, pullImage } from './pull.ts';
export { stampOf } from './stamp.ts';
