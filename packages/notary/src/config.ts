import type { Witness } from '@execfleet/audit';
import type { Endpoint } from '@execfleet/gateway/serving';
import type { Trust } from '@execfleet/policy';
import type { Logger } from 'pino';

export interface NotaryConfig {
  redisUrl: string;
  namespace: string;
  /** Holds the archive, and the key unless `keyFile` is given. */
  directory: string;
  /** A private key that exists already, in place of the one in `directory`. */
  keyFile?: string;
  /** The public keys that signed the log before this one. By default, `former.pub` in `directory` if that exists. */
  formerKeys?: string;
  /** A directory or `s3://bucket/prefix` in which to keep a copy of the archive. */
  archiveStore?: string;
  /** How long events are kept. By default, for ever. */
  retentionMs?: number;
  /** How many bytes of sealed events are also kept in Redis. */
  tailBytes?: number;
  /** A file that gets one line for each finished job. */
  provenanceLog?: string;
  /** They are asked to cosign each checkpoint, so each needs its URL. */
  witnesses?: Witness[];
  /** Without this, the archive is not served. */
  api?: Endpoint & { trust: Trust };
  /** Redis stops when the notary does, so do not warn that it could lose data. */
  temporary?: boolean;
  log: Logger;
}
