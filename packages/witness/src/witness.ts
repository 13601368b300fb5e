import { cosign, formatVerifierKey, MAX_MESSAGE_BYTES, SIZE_MEDIA_TYPE } from '@execfleet/audit';
import { addHealthRoute, createApp, dropSlowClients, type Endpoint, listen } from '@execfleet/gateway/serving';
import { DEFAULTS, ExecfleetError, messageOf, sha256 } from '@execfleet/protocol';
import { type Defer, startOrUndo, throttleErrors } from '@execfleet/runtime';
import type { Logger } from 'pino';
import { lockDirectory, type WitnessDirectory } from './directory.ts';
import { judge } from './judge.ts';
import { type Logs, loadLogs } from './logs.ts';

const WHO = 'the witness';
const TEXT = 'text/plain; charset=utf-8';
/** How long a client has to send its request, or to read the answer. */
const CLIENT_TIMEOUT_MS = 10_000;

export interface WitnessConfig extends Omit<Endpoint, 'allowPlainHttp'> {
  directory: string;
  logsFile: string;
  log: Logger;
}

export interface RunningWitness {
  url: string;
  /** Throws, and keeps the list that it has, if the file is not valid. */
  reloadLogs(): void;
  stop(): Promise<void>;
}

interface Answer {
  status: number;
  type: string;
  text: string;
}

export function startWitness(config: WitnessConfig): Promise<RunningWitness> {
  return startOrUndo((defer) => start(config, defer));
}

async function start(config: WitnessConfig, defer: Defer): Promise<Omit<RunningWitness, 'stop'>> {
  const { host, port = DEFAULTS.witnessPort, tlsCert, tlsKey, log } = config;
  const directory = lockDirectory(config.directory);
  defer(directory.unlock);
  let logs = loadLogs(config.logsFile);
  const answer = answerer(directory, log);

  // Plain HTTP is safe anywhere: requests and answers are signed, and hold no secret.
  const endpoint = { host, port, tlsCert, tlsKey, allowPlainHttp: true };
  const app = createApp(WHO, endpoint, log);
  defer(() => app.close());
  Object.assign(app.server, {
    requestTimeout: CLIENT_TIMEOUT_MS,
    headersTimeout: CLIENT_TIMEOUT_MS,
    timeout: CLIENT_TIMEOUT_MS,
  });
  dropSlowClients(app, CLIENT_TIMEOUT_MS);
  addHealthRoute(app);
  // The protocol names no media type for a request.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer', bodyLimit: MAX_MESSAGE_BYTES }, (_, body, done) =>
    done(null, body),
  );
  app.post<{ Body: Buffer | undefined }>('/add-checkpoint', async ({ body = Buffer.alloc(0) }, reply) => {
    const { status, type, text } = answer(body, logs);
    // Fastify would add a charset to the type of a string, and clients compare the type exactly.
    return reply.code(status).type(type).send(Buffer.from(text));
  });
  app.get<{ Params: { hash: string } }>('/:hash/checkpoint', async ({ params }, reply) => {
    for (const [origin, note] of directory.latest)
      if (sha256(origin) === params.hash) return reply.type(TEXT).send(note);
    throw new ExecfleetError('not_found', 'this witness has cosigned no log whose origin has that SHA-256');
  });

  const url = await listen(app, WHO, endpoint);
  const verifierKey = formatVerifierKey('witness', directory.name, directory.key);
  log.info({ url, verifierKey, logs: logs.size }, 'witness ready');
  return {
    url,
    reloadLogs() {
      logs = loadLogs(config.logsFile);
    },
  };
}

/** The function is synchronous, so that no other request can come between judging a checkpoint and recording it. */
function answerer(
  { name, key, latest, record }: WitnessDirectory,
  log: Logger,
): (request: Buffer, logs: Logs) => Answer {
  const logWriteError = throttleErrors((reason) => log.error({ reason }, 'could not record a checkpoint'));
  return (request, logs) => {
    const verdict = judge(request, logs, latest);
    const { status } = verdict;
    if (status === 409) return { status, type: SIZE_MEDIA_TYPE, text: `${verdict.size}\n` };
    if (status === 422) {
      // If the log has forked, these two signed checkpoints are the evidence.
      const { reason, origin, signed } = verdict;
      log.error({ reason, cosigned: latest.get(origin), refused: signed }, 'refused an inconsistent checkpoint');
    }
    if (status !== 200) return { status, type: TEXT, text: `${verdict.reason}\n` };

    const line = cosign(verdict.body, name, key);
    try {
      if (verdict.isNew) record(verdict.origin, verdict.signed + line);
      return { status, type: TEXT, text: line };
    } catch (error) {
      logWriteError(messageOf(error));
      return { status: 503, type: TEXT, text: 'the witness could not record the checkpoint; its log says why\n' };
    }
  };
}
