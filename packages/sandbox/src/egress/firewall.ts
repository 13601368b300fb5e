import { lookup } from 'node:dns/promises';
import {
  checkDestination,
  checkMethod,
  type Destination,
  type EgressRules,
  ExecfleetError,
  errnoOf,
  formatDestination,
  isAddress,
  messageOf,
  netDenied,
  usableAddresses,
} from '@execfleet/protocol';

/** This many of a job's connections each get an event. After that, only the first one to each destination. */
const AUDITED_CONNECTIONS = 100;
/** Bounds both the look-ups and the events that one job can cause. */
const MAX_DESTINATIONS = 500;

export type Resolver = (name: string) => Promise<string[]>;
export type AuditEgress = (
  kind: 'egress.allowed' | 'egress.denied' | 'egress.summary',
  payload: object,
) => Promise<void>;

export interface ConnectionAttempt extends Destination {
  /** Absent for a TLS tunnel, which hides it. */
  method?: string;
}

/** A destination and the addresses that were checked for it. Nothing else is ever connected to. */
export interface Route extends Destination {
  addresses: string[];
}

export const systemResolver: Resolver = async (name) =>
  (await lookup(name, { all: true })).map(({ address }) => address);

/** Checks each of one job's connections against its egress rules, and audits it. */
export class Firewall {
  readonly #rules: EgressRules;
  readonly #audit: AuditEgress;
  readonly #resolver: Resolver;
  readonly #resolved = new Map<string, Promise<string[]>>();
  readonly #firstRecords = new Map<string, Promise<void>>();
  /** Looked up for a tunnel, and not yet allowed or refused. */
  readonly #undecided = new Map<string, ConnectionAttempt>();
  readonly #counts = { allowed: 0, denied: 0, unrecorded: 0 };
  #lookups = 0;
  #closed = false;

  constructor(rules: EgressRules, audit: AuditEgress, resolver = systemResolver) {
    this.#rules = rules;
    this.#audit = audit;
    this.#resolver = resolver;
  }

  get mayPost(): boolean {
    return this.#rules.methods.includes('HttpPost');
  }

  /** Drops the method override headers unless the job may POST, since many servers take them as the real method. */
  permitted<Value>(headers: Record<string, Value>): Record<string, Value> {
    const overrides = /^x-(http-)?method(-override)?$/i;
    return Object.fromEntries(Object.entries(headers).filter(([name]) => this.mayPost || !overrides.test(name)));
  }

  /** Checks a CONNECT request before the tunnel's protocol is known. A refusal is audited and thrown. */
  async precheck(attempt: ConnectionAttempt): Promise<void> {
    if (this.#undecided.size < MAX_DESTINATIONS) this.#undecided.set(formatDestination(attempt), attempt);
    await this.#route(attempt);
  }

  async #route(attempt: ConnectionAttempt): Promise<Route> {
    const { host, port, method } = attempt;
    try {
      checkDestination(this.#rules, attempt);
      if (method !== undefined) checkMethod(this.#rules, method, attempt);
      return { host, port, addresses: usableAddresses(this.#rules, attempt, await this.#addressesOf(attempt)) };
    } catch (error) {
      await this.#recordDenial(attempt, error);
      throw error;
    }
  }

  /** Resolves once the connection has been audited. A connection that cannot be audited is not made. */
  async admit(attempt: ConnectionAttempt): Promise<Route> {
    const route = await this.#route(attempt);
    if (this.#closed) throw netDenied(attempt, 'the job has ended');
    const key = formatDestination(attempt);
    this.#undecided.delete(key);
    const first = this.#firstRecords.get(key);
    if (first && this.#isPastBound()) {
      await first;
      this.#counts.unrecorded++;
      this.#counts.allowed++;
      return route;
    }
    if (!first && this.#firstRecords.size >= MAX_DESTINATIONS) return this.refuse(attempt, TOO_MANY);

    this.#counts.allowed++;
    const recorded = this.#audit('egress.allowed', { ...route, method: attempt.method ?? null });
    this.#firstRecords.set(key, recorded);
    await recorded;
    return route;
  }

  /** Audits and throws a refusal that the proxy decided, such as for a wrong server name. */
  async refuse(attempt: ConnectionAttempt, reason: string): Promise<never> {
    const error = netDenied(attempt, reason);
    await this.#recordDenial(attempt, error);
    throw error;
  }

  /** Nothing is allowed or recorded after this. */
  async close(): Promise<void> {
    // An unused tunnel is audited too, since its DNS look-up alone could have carried data out.
    const unused = [...this.#undecided.values()].map((attempt) =>
      this.#recordDenial(attempt, 'nothing was sent through the tunnel'),
    );
    this.#closed = true;
    await Promise.all(unused);
    if (this.#counts.unrecorded > 0) await this.#audit('egress.summary', { ...this.#counts }).catch(() => {});
  }

  #isPastBound(): boolean {
    return this.#counts.allowed + this.#counts.denied >= AUDITED_CONNECTIONS;
  }

  async #recordDenial({ host, port, method }: ConnectionAttempt, error: unknown): Promise<void> {
    if (this.#closed) return;
    this.#undecided.delete(formatDestination({ host, port }));
    const skipped = this.#isPastBound();
    this.#counts.denied++;
    if (skipped) this.#counts.unrecorded++;
    else
      await this.#audit('egress.denied', { host, port, method: method ?? null, reason: messageOf(error) }).catch(
        () => {},
      );
  }

  // A name is resolved once for the whole job, which prevents DNS rebinding.
  #addressesOf(destination: Destination): Promise<string[]> | string[] {
    const { host } = destination;
    if (isAddress(host)) return [host];
    if (host === 'localhost') return ['127.0.0.1', '::1'];
    const known = this.#resolved.get(host);
    if (known) return known;
    if (++this.#lookups > MAX_DESTINATIONS) throw netDenied(destination, TOO_MANY);

    const addresses = this.#resolver(host).catch((error: unknown) => {
      this.#resolved.delete(host);
      throw new ExecfleetError('not_found', `cannot resolve ${host}: ${errnoOf(error) ?? messageOf(error)}`);
    });
    this.#resolved.set(host, addresses);
    return addresses;
  }
}

const TOO_MANY = `a job may reach ${MAX_DESTINATIONS} destinations at most`;
