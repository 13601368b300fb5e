// Judge0's API: who is calling, its errors, and the routes that describe the service.
import { configInfo, describeLanguage, JUDGE0_VERSION, numberLanguages, STATUSES } from '@execfleet/dialects';
import { parsePolicy } from '@execfleet/policy';
import {
  ExecfleetError,
  formatBytes,
  httpStatusOf,
  isPlainObject,
  JOB_BOUNDS,
  jobTooLong,
  quote,
} from '@execfleet/protocol';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { authenticate, callerOf, identify } from '../../http/auth.ts';
import { type ErrorFormat, errorHandlerFor } from '../../http/error-handler.ts';
import { respondToQuery } from '../../responses/json-response.ts';
import type { DialectContext } from '../dialect-context.ts';
import { addSubmissionRoutes } from './submissions.ts';

const TOKEN_NAME = 'X-Auth-Token';

/** The usual message exempts stdin and files, which here count too. */
const TOO_LONG = `the body is longer than ${formatBytes(JOB_BOUNDS.jsonBytes)}`;

const errorFormat: ErrorFormat = (error) =>
  error.code === 'queue_full'
    ? { status: 503, body: { error: 'queue is full', message: error.message } }
    : {
        status: httpStatusOf(error),
        body: { error: error.message === jobTooLong().message ? TOO_LONG : error.message },
      };

export function addJudge0Routes(app: FastifyInstance, context: DialectContext): void {
  const { gateway, languages } = context;
  const offered = async (request: FastifyRequest) => (await languages.for(callerOf(request))) ?? [];
  app.setErrorHandler(errorHandlerFor(errorFormat));
  app.addHook('onRequest', async (request) => {
    const token =
      request.headers[TOKEN_NAME.toLowerCase()] ??
      (isPlainObject(request.query) ? request.query[TOKEN_NAME] : undefined);
    if (typeof token === 'string') await identify(gateway, request, token);
    else if (request.headers.authorization) await authenticate(gateway)(request);
    else throw new ExecfleetError('unauthenticated', `send a token, as the header ${TOKEN_NAME}`);
  });

  addSubmissionRoutes(app, context);
  for (const path of ['/languages', '/languages/', '/languages/all'])
    app.get(path, async (request) =>
      numberLanguages(await offered(request)).map(({ id, name }) => ({
        ...{ id, name },
        ...(path.endsWith('all') && { is_archived: false }),
      })),
    );
  app.get<{ Params: { id: string } }>('/languages/:id', async (request) => {
    const found = numberLanguages(await offered(request)).find(({ id }) => String(id) === request.params.id);
    if (found) return describeLanguage(found);
    throw new ExecfleetError('not_found', `no worker offers a language with id ${quote(request.params.id)}`);
  });
  app.get('/statuses', async () => Object.values(STATUSES));
  app.get('/about', async () => ({ version: JUDGE0_VERSION, homepage: '', source_code: '', maintainer: 'execfleet' }));
  app.get('/config_info', (request, reply) =>
    respondToQuery(gateway, reply, async () => {
      const { perSubject, perNamespace } = (await gateway.store.status()).bounds;
      const { callbacks } = gateway.policy ?? parsePolicy({});
      return configInfo(await offered(request), Math.min(perSubject, perNamespace), callbacks);
    }),
  );
  app.post('/authenticate', async (_, reply) => reply.send());
}
