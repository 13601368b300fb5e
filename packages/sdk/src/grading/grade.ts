import { setTimeout as delay } from 'node:timers/promises';
import { isJwt, readUnverifiedClaims } from '@execfleet/policy/tokens';
import {
  ExecfleetError,
  ImagePulls,
  type JobInput,
  type Language,
  languagesOf,
  quote,
  type Result,
  underCeilings,
  type WorkerStatus,
} from '@execfleet/protocol';
import { readOptions, runOptionsSchema } from '../client/call-options.ts';
import type { Client } from '../client/client.ts';
import { buildJudge, type JudgeBuilder } from './build-judge.ts';
import { compileFailure } from './grade-of.ts';
import { parseGradeRequest, parseSourceJudge } from './grade-request.ts';
import type { Grade, GradeOptions, Grading, LanguagesOptions } from './grading.ts';
import { inRequestTerms } from './grading-job.ts';
import { runCases } from './run-cases.ts';

const POLL_MS = 250;

type Fleet = Pick<Client, 'submit' | 'status' | 'blobs'>;

export function gradingOn(fleet: Fleet, ownToken: string | undefined): Grading {
  return {
    languages: async (options = {}) => languagesOf(await findWorkers(fleet, options)),
    async grade(request, options) {
      const { token = ownToken, signal } = readOptions(runOptionsSchema, options);
      return grade(fleet, request, { token, signal });
    },
  };
}

async function grade(fleet: Fleet, written: unknown, options: GradeOptions): Promise<Grade> {
  const request = parseGradeRequest(written);
  const role = request.checker ? 'checker' : 'interactor';
  const given = request[role];
  const source = given && parseSourceJudge(role, given);
  const until = ({ name }: Language): boolean => name === request.language;
  const workers = await findWorkers(fleet, { until, signal: options.signal }, request.requires);
  const language = findLanguage(workers, request.language, 'language', options);
  async function run(job: JobInput): Promise<Result> {
    const submitted = fleet.submit(job, { ...options, waitForRoom: true });
    return (await submitted.catch((error: unknown) => Promise.reject(inRequestTerms(error, language)))).result();
  }
  if (!source) return runCases(request, language, given, run);

  const offering = workers.filter(({ languages = {} }) => Object.hasOwn(languages, language.name));
  const judgeLanguage = findLanguage(offering, source.language, `${role}.language`, options);
  if (judgeLanguage.image !== language.image) {
    const message = `the ${role} runs in the submission's image, and ${judgeLanguage.name} has another than ${language.name}`;
    throw new ExecfleetError('invalid_args', message, { field: `${role}.language` });
  }
  const builder: JudgeBuilder = {
    // Other callers may be waiting for the same job, so the signal ends only the wait.
    run: async (job) =>
      (await fleet.submit(job, { token: options.token, waitForRoom: true })).result({ signal: options.signal }),
    putBlob: (bytes) => fleet.blobs.put(bytes, options),
  };
  const built = await buildJudge(builder, source, judgeLanguage, request.cases.length);
  if ('failed' in built) {
    const { verdict, message } = compileFailure(built.failed);
    const ungraded = { passed: 0, cases: [], jobId: built.failed.id };
    if (verdict === 'fleet_error') return { verdict, message, ...ungraded };
    return { verdict: 'judge_error', message: `the ${role} does not compile:\n${message}`, ...ungraded };
  }
  const requires = (request.requires ?? built.requires) && { ...built.requires, ...request.requires };
  return runCases({ ...request, requires }, language, built.command, run);
}

async function findWorkers(
  fleet: Fleet,
  { until, signal }: LanguagesOptions,
  requires: JobInput['requires'] = {},
): Promise<WorkerStatus[]> {
  const pulls = new ImagePulls();
  for (;;) {
    const workers = (await fleet.status()).workers.filter(({ labels }) =>
      Object.entries(requires).every(([name, value]) => labels?.[name] === value),
    );
    if (!until || languagesOf(workers).some(until) || !pulls.mayAddLanguages(workers)) return workers;
    await delay(POLL_MS);
    signal?.throwIfAborted();
  }
}

function findLanguage(workers: WorkerStatus[], name: string, field: string, { token }: GradeOptions): Language {
  if (workers.length === 0)
    throw new ExecfleetError('unavailable', `no worker that the job could use is running, to say how ${name} is run`);
  const languages = languagesOf(workers);
  const language = languages.find((each) => each.name === name);
  if (language) return underCeilings(language, token && isJwt(token) ? readUnverifiedClaims(token).limits : undefined);
  const offered = languages.map((each) => each.name).join(', ') || 'none';
  const message = `${field} is ${quote(name)}, which no worker offers (offered: ${offered}); \`execfleet doctor\` on a worker says why`;
  throw new ExecfleetError('invalid_args', message, { field });
}
