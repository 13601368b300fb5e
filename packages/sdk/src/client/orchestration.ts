import {
  type CallbackStatus,
  type JobCounts,
  type Outcome,
  type SubjectUsage,
  secretRotationSchema,
  type TagCancellation,
  type TaggedJob,
  tagQuerySchema,
  tagSelectionSchema,
  usageQuerySchema,
} from '@execfleet/protocol';
import type { OrchestrationAccess } from '../transport/transport.ts';
import { readId, readOptions } from './call-options.ts';

export interface TagOptions {
  /** One tag, as `name:value`. */
  tag: string;
  /** By default the token's own. Through a gateway, naming another takes a role. */
  subject?: string;
}

export interface ListJobsOptions extends TagOptions {
  state?: TaggedJob['state'];
  outcome?: Outcome;
  ok?: boolean;
}

export interface Callbacks {
  /** How far a job's callback has come, and what went wrong if anything did. */
  status(id: string): Promise<CallbackStatus>;
  /** The secret that signs the callbacks of the token's subject, for a Standard Webhooks library. */
  secret(): Promise<string>;
  /** Replaces it with a random one, or with the one given. The old one signs too, for a day. */
  rotateSecret(options?: { secret?: string }): Promise<string>;
}

export interface OrchestrationClient {
  /** The jobs with a tag, newest first, for as long as the fleet keeps them. */
  listJobs(options: ListJobsOptions): AsyncGenerator<TaggedJob, void>;
  countJobs(options: TagOptions): Promise<JobCounts>;
  /** Cancels the unfinished jobs with a tag in one step, so that none of the waiting ones starts. */
  cancelJobs(options: TagOptions): Promise<TagCancellation>;
  callbacks: Callbacks;
  /** What each subject that the client may see has used, or only the one that is named. */
  usage(options?: { subject?: string }): Promise<SubjectUsage[]>;
}

const listOptionsSchema = tagQuerySchema.omit({ before: true, limit: true });

export function orchestrationClient(fleet: OrchestrationAccess): OrchestrationClient {
  return {
    async *listJobs(options) {
      const query = tagQuerySchema.parse(readOptions(listOptionsSchema, options));
      do {
        const { jobs, next } = await fleet.listTagged(query);
        yield* jobs;
        query.before = next ?? undefined;
      } while (query.before !== undefined);
    },
    countJobs: async (options) => fleet.countTagged(readOptions(tagSelectionSchema, options)),
    cancelJobs: async (options) => fleet.cancelTagged(readOptions(tagSelectionSchema, options)),
    callbacks: {
      status: async (id) => fleet.callbackStatus(readId(id)),
      secret: fleet.callbackSecret,
      rotateSecret: async (options) => fleet.rotateCallbackSecret(readOptions(secretRotationSchema, options).secret),
    },
    async usage(options) {
      const { subject } = readOptions(usageQuerySchema.pick({ subject: true }), options);
      const all: SubjectUsage[] = [];
      let after: string | undefined;
      do {
        const { subjects, next } = await fleet.usage({ subject, after });
        all.push(...subjects);
        after = next ?? undefined;
      } while (after !== undefined);
      return all;
    },
  };
}
