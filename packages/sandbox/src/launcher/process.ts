import type { Socket as UdpSocket } from 'node:dgram';
import { once } from 'node:events';
import type { Server } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { execa } from 'execa';
import { z } from 'zod';
import { monotonicUs } from '../lease.ts';
import { readInTurns } from '../output/read-in-turns.ts';
import { EVENT, encodeFrame, frameReader, type Header, type Step, WHOLE_SANDBOX } from './wire.ts';

const MAX_STDERR_LENGTH = 8192;
const DRAIN_AFTER_EXIT_MS = 1000;
const START_MS = 120_000;

const helloSchema = z.object({ landlockAbi: z.number(), nowUs: z.number() });

export interface LauncherCommand {
  file: string;
  args: string[];
  env: Record<string, string | undefined>;
  /** It runs in a container, so it can hand over no socket, and may have a clock of its own. */
  isContained?: boolean;
}

/** Node's own handle for a TCP socket, which `server.listen` takes. `bind` returns 0, or an error's number. */
interface UnboundSocket {
  bind(address: string, port: number): number;
  close(): void;
}

/** A socket that was made in a sandbox's network. */
export type HandedSocket = Server | UdpSocket | UnboundSocket;

export interface LauncherHandlers {
  /** Output comes in whatever pieces it arrived in, and any other event whole. */
  event(header: Header, body: Buffer): void;
  /** False if the socket is not wanted. */
  listening(listenerId: unknown, socket: HandedSocket): boolean;
}

/** A running launcher process. */
export interface Launcher {
  pid: number;
  landlock: boolean;
  /**
   * Converts this process's monotonic time to the launcher's. It errs on the early side, so that no lease runs late.
   */
  clockOffsetUs: number;
  /** Resolves when the process has gone, with the reason for its failure, or '' after a clean close. */
  ended: Promise<string>;
  setHandlers(handlers: LauncherHandlers | undefined): void;
  send(type: number, body?: readonly Step[] | Buffer, process?: number, request?: number): void;
  /** Writes what has been sent now, and not at the end of this turn. */
  flush(): void;
  close(): void;
  kill(): void;
}

export async function startLauncher({ file, args, env, isContained }: LauncherCommand): Promise<Launcher> {
  // Detached, so that Ctrl-C reaches the worker alone and it can stop in order.
  const subprocess = execa(file, args, {
    env,
    extendEnv: false,
    cwd: '/',
    detached: true,
    buffer: false,
    reject: false,
    ipc: !isContained,
    serialization: 'json',
  });
  let handlers: LauncherHandlers | undefined;
  let diagnostics = '';
  const pieces: Buffer[] = [];

  const greeted = new Promise<string>((greet) => {
    const read = frameReader((header, piece, last) => {
      if (header.type === EVENT.stdout || header.type === EVENT.stderr) return handlers?.event(header, piece);
      pieces.push(piece);
      if (!last) return;
      const body = Buffer.concat(pieces.splice(0));
      return header.type === EVENT.hello ? greet(body.toString()) : handlers?.event(header, body);
    });
    readInTurns(subprocess.stdout, read);
  });
  subprocess.stderr.setEncoding('utf8').on('data', (chunk: string) => {
    diagnostics = (diagnostics + chunk).slice(0, MAX_STDERR_LENGTH);
  });

  subprocess.on('message', (listenerId, handle) => {
    const socket = handle as HandedSocket | undefined;
    if (socket && !handlers?.listening(listenerId, socket)) socket.close();
  });

  // An init that is stuck in the kernel can hold the sockets open after its launcher has died.
  const abandoned = once(subprocess, 'exit')
    .catch(() => {})
    .then(() => delay(DRAIN_AFTER_EXIT_MS, { failed: true, shortMessage: 'the launcher was killed' }, { ref: false }));
  const ended = Promise.race([subprocess, abandoned]).then(({ failed, shortMessage }) =>
    failed ? diagnostics.trim() || shortMessage || 'the launcher failed' : '',
  );

  const stuck = setTimeout(() => subprocess.kill('SIGKILL'), START_MS);
  const hello = await Promise.race([greeted, ended.then((reason) => ({ reason }))]).finally(() => clearTimeout(stuck));
  if (typeof hello !== 'string') throw new Error(`cannot start the launcher: ${hello.reason}`);
  const { landlockAbi, nowUs } = helloSchema.parse(JSON.parse(hello));

  return {
    pid: subprocess.pid ?? 0,
    landlock: landlockAbi > 0,
    clockOffsetUs: isContained ? nowUs - monotonicUs() : 0,
    ended,
    setHandlers(next) {
      handlers = next;
    },
    send(type, body = [], processId = WHOLE_SANDBOX, request = 0) {
      const frame = encodeFrame({ type, process: processId, request }, body);
      const { stdin } = subprocess;
      if (!stdin.writable) return;
      // The frames of one turn go in one write, so that the launcher wakes once.
      if (!stdin.writableCorked) {
        stdin.cork();
        process.nextTick(() => stdin.uncork());
      }
      stdin.write(frame);
    },
    flush: () => subprocess.stdin.uncork(),
    close: () => subprocess.stdin.end(),
    kill: () => subprocess.kill('SIGKILL'),
  };
}
