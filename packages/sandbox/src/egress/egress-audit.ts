// Writes one job's egress events, and bounds how many it can cause.
import { type Destination, formatDestination } from '@execfleet/protocol';

/** This many allowed connections each get an event, and as many refused ones. */
const AUDITED_CONNECTIONS = 100;
/** And this many requests that carry injected secrets. */
const AUDITED_SECRET_USES = 10_000;

export type AuditEgress = (
  kind: 'egress.allowed' | 'egress.denied' | 'egress.summary',
  payload: object,
) => Promise<void>;

export interface AllowedConnection extends Destination {
  addresses: string[];
  method: string | null;
  proxy?: string;
  secrets?: string[];
}

export class EgressAudit {
  readonly #write: AuditEgress;
  /** The latest event for each destination, by its method. */
  readonly #recorded = new Map<string, Map<string | null, Promise<void>>>();
  readonly #counts = { allowed: 0, denied: 0, unrecorded: 0 };
  readonly #secretUses = new Map<string, number>();
  #requestsWithSecrets = 0;

  constructor(write: AuditEgress) {
    this.#write = write;
  }

  get destinations(): number {
    return this.#recorded.size;
  }

  hasAllowed(destination: Destination): boolean {
    return this.#recorded.has(formatDestination(destination));
  }

  /** Resolves once an event shows this method at this destination. Past the bounds, that may be an earlier one's. */
  allowed(connection: AllowedConnection): Promise<void> {
    const { method, secrets = [] } = connection;
    for (const name of secrets) this.#secretUses.set(name, (this.#secretUses.get(name) ?? 0) + 1);
    const isAuditedUse = secrets.length > 0 && ++this.#requestsWithSecrets <= AUDITED_SECRET_USES;
    const key = formatDestination(connection);
    const byMethod = this.#recorded.get(key) ?? new Map<string | null, Promise<void>>();
    const earlier = byMethod.get(method);
    if (++this.#counts.allowed > AUDITED_CONNECTIONS && earlier && !isAuditedUse) {
      this.#counts.unrecorded++;
      return earlier;
    }
    const written = this.#write('egress.allowed', connection);
    this.#recorded.set(key, byMethod.set(method, written));
    return written;
  }

  /** Never rejects, since the connection is refused either way. */
  async denied({ host, port }: Destination, method: string | undefined, reason: string): Promise<void> {
    if (++this.#counts.denied > AUDITED_CONNECTIONS) this.#counts.unrecorded++;
    else await this.#write('egress.denied', { host, port, method: method ?? null, reason }).catch(() => {});
  }

  async summarize(): Promise<void> {
    const uses = this.#secretUses.size > 0 && { secretUses: Object.fromEntries(this.#secretUses) };
    if (this.#counts.unrecorded > 0) await this.#write('egress.summary', { ...this.#counts, ...uses }).catch(() => {});
  }
}
