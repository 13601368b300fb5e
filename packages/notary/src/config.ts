import type { Endpoint } from '@execfleet/gateway/serving';
import type { Trust } from '@execfleet/policy';
import type { Logger } from 'pino';

export interface NotaryConfig {
  redisUrl: string;
  namespace: string;
  /** For the archive, and by default the key. */
  directory: string;
  /** A private key that exists already, in place of the one in `directory`. */
  keyFile?: string;
  /** How much of what has been sealed stays in Redis too. */
  tailBytes?: number;
  /** A file to which to add a line for each job that ends. */
  provenanceLog?: string;
  /** Without this, the archive is not served. */
  api?: Endpoint & { trust: Trust };
  /** The Redis is not meant to outlast the notary, so there is no warning that it could lose data. */
  temporary?: boolean;
  log: Logger;
}
