import { lookup } from 'node:dns/promises';
import {
  checkDestination,
  checkRequest,
  covers,
  type Destination,
  denialReason,
  type EgressRules,
  ExecfleetError,
  errnoOf,
  formatDestination,
  type HostRule,
  type Injection,
  isAddress,
  isInspected,
  isLoopback,
  messageOf,
  NAME_SERVER,
  netDenied,
  portsByName,
  type RequestTarget,
  requestDenialReason,
  restrictionsOn,
  selects,
  usableAddresses,
} from '@execfleet/protocol';
import { type AuditEgress, EgressAudit } from './egress-audit.ts';
import { GitFetches } from './inspection/git-fetches.ts';
import type { SessionNetwork } from './session-network.ts';

/** Bounds both the look-ups and the events that one job can cause. */
const MAX_DESTINATIONS = 500;

const METHOD_OVERRIDE = /^x[-_](http[-_])?method([-_]override)?$/i;
const PATH_OVERRIDE = /^x[-_](original|rewrite)[-_]ur[il]$/i;

export type Resolver = (name: string) => Promise<string[]>;

export interface ConnectionAttempt extends Destination {
  /** Absent for a TLS tunnel, which hides it. */
  method?: string;
  /** Checked, but never audited. */
  path?: string;
  /** It only reads, whatever its method. */
  isRead?: boolean;
  /** The names of the secrets that it is to carry. */
  secrets?: string[];
}

/** A proxy that stands between the worker and the network. */
export interface UpstreamProxy {
  url: URL;
  /** The hosts that are reached without it, as loopback always is. */
  bypass: HostRule[];
}

export interface FirewallOptions {
  resolver?: Resolver;
  upstreamProxy?: UpstreamProxy;
  network?: SessionNetwork;
  /** The present value of a secret that the rules inject, or undefined if it may no longer be sent. */
  injectedValue?(secret: string): string | undefined;
}

/** A destination and the addresses that were checked for it. Nothing else is ever connected to. */
export interface Route extends Destination {
  addresses: string[];
  /** It resolves the name, so the route has no addresses. */
  proxy?: URL;
}

export const systemResolver: Resolver = async (name) =>
  (await lookup(name, { all: true })).map(({ address }) => address);

/** Checks each of one job's connections against its egress rules, and audits it. */
export class Firewall {
  readonly gitFetches = new GitFetches();
  readonly #rules: EgressRules;
  readonly #audit: EgressAudit;
  readonly #options: FirewallOptions;
  readonly #resolved = new Map<string, Promise<string[]>>();
  /** Looked up for a tunnel, and not yet allowed or refused. */
  readonly #undecided = new Map<string, ConnectionAttempt>();
  readonly #refusedNames = new Set<string>();
  #namedPorts: number[] | undefined;
  #lookups = 0;
  #closed = false;

  constructor(rules: EgressRules, audit: AuditEgress, options: FirewallOptions = {}) {
    this.#rules = rules;
    this.#audit = new EgressAudit(audit);
    this.#options = options;
  }

  inspects(destination: Destination): boolean {
    return isInspected(this.#rules, destination);
  }

  /** Drops the headers that many servers take for the real method or path, wherever that would get past a rule. */
  permitted<Value>(headers: Record<string, Value>, destination: Destination): Record<string, Value> {
    const isRestricted = restrictionsOn(this.#rules, destination).length > 0;
    if (!isRestricted && this.#rules.methods.includes('HttpPost')) return headers;
    const isOverride = (name: string): boolean =>
      METHOD_OVERRIDE.test(name) || (isRestricted && PATH_OVERRIDE.test(name));
    return Object.fromEntries(Object.entries(headers).filter(([name]) => !isOverride(name)));
  }

  /** For a request over TLS that the worker verifies. */
  injectedFor(destination: Destination): (Injection & { value: string })[] {
    return (this.#rules.injections ?? []).flatMap((injection) => {
      const value = this.#options.injectedValue?.(injection.secret);
      return value !== undefined && covers(injection.rule, destination) ? [{ ...injection, value }] : [];
    });
  }

  /** Whether a job may reach this name on some port. A name that it may not is audited, once. */
  allowsName(host: string): boolean {
    this.#namedPorts ??= portsByName(this.#rules);
    const reasons = this.#namedPorts.map(
      (port) => denialReason(this.#rules, { host, port }) ?? this.#options.network?.denialReason({ host, port }),
    );
    if (reasons.includes(undefined)) return true;
    if (this.#refusedNames.size < MAX_DESTINATIONS && !this.#refusedNames.has(host)) {
      this.#refusedNames.add(host);
      void this.#recordDenial({ host, port: NAME_SERVER.port }, `the name was not resolved: ${reasons[0]}`);
    }
    return false;
  }

  /** Refuses `what`, which is not a POST, unless a POST would be allowed in its place. */
  async requirePost(attempt: ConnectionAttempt & RequestTarget, what: string): Promise<void> {
    if (!this.#rules.methods.includes('HttpPost')) return this.refuse(attempt, `${what} needs the HttpPost capability`);
    const reason = requestDenialReason(this.#rules, 'POST', attempt);
    if (reason) return this.refuse(attempt, `${what} counts as a POST, and ${reason}`);
  }

  /** Checks a CONNECT request before the tunnel's protocol is known. A refusal is audited and thrown. */
  async precheck(attempt: ConnectionAttempt): Promise<void> {
    if (this.#undecided.size < MAX_DESTINATIONS) this.#undecided.set(formatDestination(attempt), attempt);
    await this.#route(attempt);
  }

  async #route(attempt: ConnectionAttempt): Promise<Route> {
    const { host, port, method, path = '/' } = attempt;
    const { upstreamProxy } = this.#options;
    try {
      checkDestination(this.#rules, attempt);
      this.#checkNetwork(attempt);
      const target = { host, port, path };
      const isAllowedRead = attempt.isRead && this.inspects(target) && !requestDenialReason(this.#rules, 'GET', target);
      if (method !== undefined && !isAllowedRead) checkRequest(this.#rules, method, target);
      if (upstreamProxy && !isLoopback(host) && !upstreamProxy.bypass.some((rule) => selects(rule, target))) {
        // A proxy answers this itself, with the request that it got, and so with the worker's credentials.
        if (method === 'TRACE') throw netDenied(target, 'TRACE is not passed to the upstream proxy');
        this.#checkNetwork(attempt, []);
        return { host, port, addresses: [], proxy: upstreamProxy.url };
      }
      const addresses = usableAddresses(this.#rules, attempt, await this.#addressesOf(attempt));
      this.#checkNetwork(attempt, addresses);
      return { host, port, addresses };
    } catch (error) {
      await this.#recordDenial(attempt, error);
      throw error;
    }
  }

  #checkNetwork(destination: Destination, addresses?: string[]): void {
    const { network } = this.#options;
    const reason = network?.denialReason(destination);
    if (reason) throw netDenied(destination, reason);
    if (addresses && network?.excludesAddress(destination, addresses))
      throw netDenied(destination, 'it may have an address that the session excludes');
  }

  /** Resolves once the connection has been audited. A connection that cannot be audited is not made. */
  async admit(attempt: ConnectionAttempt): Promise<Route> {
    const route = await this.#route(attempt);
    if (this.#closed) throw netDenied(attempt, 'the job has ended');
    this.#undecided.delete(formatDestination(attempt));
    if (!this.#audit.hasAllowed(attempt) && this.#audit.destinations >= MAX_DESTINATIONS)
      return this.refuse(attempt, TOO_MANY);

    const { method = null, secrets = [] } = attempt;
    const { proxy, ...checked } = route;
    await this.#audit.allowed({
      ...checked,
      method,
      ...(proxy && { proxy: proxy.host }),
      ...(secrets.length > 0 && { secrets }),
    });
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
    // An unused tunnel is audited too, since its DNS look-up alone could have carried data out. A spare connection to
    // an inspected host is not: clients open several, and only requests are recorded there.
    const unused = [...this.#undecided.values()]
      .filter((attempt) => !(this.inspects(attempt) && this.#audit.hasAllowed(attempt)))
      .map((attempt) => this.#recordDenial(attempt, 'nothing was sent through the tunnel'));
    this.#closed = true;
    await Promise.all(unused);
    await this.#audit.summarize();
  }

  async #recordDenial(attempt: ConnectionAttempt, error: unknown): Promise<void> {
    if (this.#closed) return;
    this.#undecided.delete(formatDestination(attempt));
    await this.#audit.denied(attempt, attempt.method, messageOf(error));
  }

  // A name is resolved once for the whole job, which prevents DNS rebinding.
  #addressesOf(destination: Destination): Promise<string[]> | string[] {
    const { host } = destination;
    if (isAddress(host)) return [host];
    if (host === 'localhost') return ['127.0.0.1', '::1'];
    const known = this.#resolved.get(host);
    if (known) return known;
    if (++this.#lookups > MAX_DESTINATIONS) throw netDenied(destination, TOO_MANY);

    const addresses = (this.#options.resolver ?? systemResolver)(host).catch((error: unknown) => {
      this.#resolved.delete(host);
      throw new ExecfleetError('not_found', `cannot resolve ${host}: ${errnoOf(error) ?? messageOf(error)}`);
    });
    this.#resolved.set(host, addresses);
    return addresses;
  }
}

const TOO_MANY = `a job may reach ${MAX_DESTINATIONS} destinations at most`;
