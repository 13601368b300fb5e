// The outside programs that pull and unpack images.
import { findProgram } from '@execfleet/sandbox';
import { execa } from 'execa';

const NEEDED = ['skopeo', 'umoci'];

/** The variables by which skopeo finds its settings, credentials and proxy. The worker's others may be secrets. */
const PASSED_ON =
  /^(PATH|HOME|XDG_\w+|REGISTRY_AUTH_FILE|DOCKER_CONFIG|CONTAINERS_\w+|SSL_CERT_\w+|(https?|no)_proxy)$/i;

const MOST_OUTPUT_BYTES = 4 << 20;

/** What is missing and how to get it, or undefined. */
export function missingPrograms(): string | undefined {
  const missing = NEEDED.filter((name) => !findProgram(name));
  if (missing.length === 0) return undefined;
  return `pulling an image needs ${missing.join(' and ')}; install ${missing.length > 1 ? 'them' : 'it'} (Debian and Ubuntu: sudo apt-get install ${missing.join(' ')})`;
}

/** Resolves to the program's stdout. The program yields to jobs, and dies with this process. */
export async function runProgram(command: string[], signal: AbortSignal): Promise<Buffer> {
  const { failed, stdout, stderr, shortMessage } = await execa('setpriv', ['--pdeathsig', 'KILL', 'nice', ...command], {
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_ON.test(name))),
    extendEnv: false,
    stdin: 'ignore',
    encoding: 'buffer',
    stripFinalNewline: false,
    maxBuffer: MOST_OUTPUT_BYTES,
    cancelSignal: signal,
    killSignal: 'SIGKILL',
    reject: false,
  });
  signal.throwIfAborted();
  if (!failed) return Buffer.from(stdout);
  throw new Error(`${command[0]}: ${lastMessageIn(Buffer.from(stderr).toString()) ?? shortMessage}`);
}

/** Both programs end with a line that says what went wrong, unless they crash. skopeo wraps it in a log record. */
export function lastMessageIn(output: string): string | undefined {
  const line = /^(panic:|fatal error:|SIG[A-Z]+:).*/m.exec(output)?.[0] ?? output.trim().split('\n').at(-1) ?? '';
  const message = / msg="(.*)"/.exec(line)?.[1]?.replaceAll('\\"', '"') ?? line.replace(/^\W+/, '');
  // skopeo begins so whatever has gone wrong, even if the name is fine.
  return message.replace(/^Error parsing image name ".*?": /, '').slice(0, 1000) || undefined;
}
