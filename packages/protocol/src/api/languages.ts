import { z } from 'zod';

/** The languages that a worker has found it can run, by name. */
export const offeredLanguagesSchema = z.record(z.string(), z.object({}));

export * from '../grading/verdict.ts';
