// The launcher's protocol. launcher/protocol/ has the other side.

/** What the worker sends. Each is about the sandbox as a whole, or about one of a session's jobs. */
export const CONTROL = {
  /** Builds a sandbox for one job, on the last base. */
  prepare: 1,
  /** Starts the command, or the session. A report follows. */
  run: 2,
  lease: 3,
  stop: 4,
  /** One step of a file transfer, and then the bytes of a file. Each has a reply, if one is wanted. */
  request: 5,
  data: 6,
  /** Ends a sandbox in which nothing runs. */
  done: 7,
  /** What the sandboxes from now on have in common. */
  base: 8,
  /** Makes the process for a job in a session, or opens a connection. */
  spawn: 9,
  /** Live input. The reply comes once it has been written. */
  input: 10,
  /** One step for something that runs, such as a signal. */
  adjust: 11,
};

/** What the launcher sends. A `fault` says why a process could not be confined, just before its report. */
export const EVENT = { hello: 1, stdout: 2, stderr: 3, report: 4, reply: 5, fault: 6, stdoutEnd: 7 };

/** The process id of a plain job, and of a session itself. */
export const WHOLE_SANDBOX = 0;

export const METER = {
  cpuUs: 0,
  oomKills: 1,
  limitHits: 2,
  peakBytes: 3,
  refusedForks: 4,
  peakThreads: 5,
  throttledUs: 6,
  fileBytes: 7,
  anonBytes: 8,
};

type Rlimit = 'core' | 'cpu' | 'fsize' | 'msgqueue' | 'nice' | 'nofile' | 'nproc' | 'rtprio' | 'stack';

export type Step =
  | [op: 'map-user', hostUid: number, hostGid: number]
  | [op: 'identity', uid: number, gid: number]
  | [op: 'id-range', first: number, count: number]
  | [op: 'map-range', newuidmap: string, firstHostUid: number, newgidmap: string, firstHostGid: number]
  | [op: 'become-root' | 'writable-root' | 'all-files']
  | [op: 'layer' | 'stdin-file', hostPath: string]
  | [op: 'layered', path: string, layer: string, overlayOptions: string]
  | [op: 'overlay', image: string, layer: string, tmpfsOptions: string, overlayOptions: string]
  | [op: 'alias', path: string, sameAs: string]
  | [op: 'own', path: string, mode: number, id: number]
  | [op: 'hostname', name: string]
  | [op: 'cgroup', directory: string, memberList: string]
  | [op: 'fork-into', cgroup: string]
  | [op: 'set' | 'set-if-present', file: string, value: string | number]
  | [op: 'meter' | 'meter-if-present', meter: number, file: string, linePrefix: string, divisor: number]
  | [op: 'directory' | 'file-mount-point', path: string]
  | [op: 'file', path: string, content: string]
  | [op: 'binary-file', path: string, hex: string]
  | [op: 'copy', path: string, hostPath: string]
  | [op: 'link', path: string, destination: string]
  | [op: 'bind', path: string, hostPath: string, mode: 'r' | 'rw' | 'device']
  | [op: 'mount', path: string, type: 'tmpfs' | 'devpts', options: string]
  | [op: 'proc', hidepid: 'ptraceable' | '']
  | [op: 'end-template', name: string]
  | [op: 'subject', name: string]
  | [op: 'hide', directory: string, name: string, device: bigint, inode: bigint]
  | [op: 'mask' | 'seal' | 'removable' | 'scratch', path: string]
  | [op: 'listen', listenerId: number, address: string, port: number]
  | [op: 'listen-udp', listenerId: number, address: string, port: number]
  | [op: 'unbound-socket', listenerId: number]
  | [op: 'forward', address: string, port: number, socket: string]
  | [op: 'expect', path: string, device: bigint, inode: bigint]
  | [op: 'rlimit', name: Rlimit, soft: number, hard: number | bigint]
  | [op: 'quota' | 'quota-on-host', path: string, bytes: number]
  | [op: 'program' | 'cwd', path: string]
  | [op: 'same-file', device: bigint, inode: bigint, changedNs: bigint]
  | [op: 'arg' | 'env', text: string]
  | [op: 'deadlines', wallUs: number, cpuUs: number, graceUs: number]
  | [op: 'lease', endsAtUs: number]
  | [op: 'used', bytes: number]
  | [op: 'await-output', forUs: number]
  | [op: 'estimate', forUs: number, belowBytes: number]
  | [op: 'stdin' | 'linger' | 'more' | 'measure']
  | [op: 'make-directory' | 'read-link' | 'unlink' | 'make-whiteout' | 'is-opaque', parent: string, name: string]
  | [op: 'make-link', parent: string, name: string, target: string]
  | [op: 'attribute', parent: string, name: string, what: 'mode' | 'time' | 'owner' | 'opaque', value: string | number]
  | [op: 'put', parent: string, name: string, executable: 'yes' | 'no' | 'same']
  | [op: 'open' | 'stat' | 'inspect', path: string]
  | [op: 'entry' | 'remove-directory', parent: string, name: string]
  | [op: 'watch', path: string, mask: number]
  | [op: 'changes' | 'ordinary-user']
  | [op: 'session' | 'open-stdin' | 'end-input' | 'pause' | 'check-pause' | 'resume']
  | [op: 'terminal' | 'resize', cols: number, rows: number]
  | [op: 'connect', port: number]
  | [op: 'signal', number: number]
  | [op: 'hold', isHeld: 0 | 1];

export interface Header {
  type: number;
  process: number;
  /** A reply has that of its request. 0 if no reply is wanted. */
  request: number;
}

const HEADER_BYTES = 16;

export function encodeSteps(steps: readonly Step[]): string {
  let body = '';
  for (const step of steps) {
    for (const part of step) {
      // A NUL inside a value would end the value early, and let the rest inject steps.
      if (typeof part === 'string' && part.includes('\0'))
        throw new Error(`a ${step[0]} step contains a NUL character`);
      body += `${part}\0`;
    }
  }
  return body;
}

export function encodeFrame({ type, process, request }: Header, content: readonly Step[] | Buffer): Buffer {
  const body = Buffer.isBuffer(content) ? content : encodeSteps(content);
  const length = Buffer.byteLength(body);
  const message = Buffer.allocUnsafe(HEADER_BYTES + length);
  for (const [at, field] of [type, process, request, length].entries()) message.writeUInt32LE(field, 4 * at);
  if (typeof body === 'string') message.write(body, HEADER_BYTES);
  else body.copy(message, HEADER_BYTES);
  return message;
}

/** Splits a byte stream into frames, handing each body on in whatever pieces it arrived in. */
export function frameReader(onPiece: (header: Header, piece: Buffer, last: boolean) => void): (chunk: Buffer) => void {
  const header = Buffer.alloc(HEADER_BYTES);
  let headerLength = 0;
  let remaining = 0;

  return (chunk) => {
    for (let offset = 0; offset < chunk.length; ) {
      if (headerLength < HEADER_BYTES) {
        const copied = chunk.copy(header, headerLength, offset);
        headerLength += copied;
        offset += copied;
        if (headerLength < HEADER_BYTES) return;
        remaining = header.readUInt32LE(12);
      }
      const piece = chunk.subarray(offset, offset + remaining);
      offset += piece.length;
      remaining -= piece.length;
      if (remaining === 0) headerLength = 0;
      const fields = { type: header.readUInt32LE(0), process: header.readUInt32LE(4), request: header.readUInt32LE(8) };
      onPiece(fields, piece, remaining === 0);
    }
  };
}
