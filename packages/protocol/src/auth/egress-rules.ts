// Which connections a job may make. Pure: the caller resolves names.
import { ExecfleetError } from '../errors/errors.ts';
import {
  covers,
  coversHost,
  type Destination,
  formatDestination,
  type HostRule,
  isAddress,
  isLoopback,
  isPublicAddress,
  samplesOf,
  WEB_PORTS,
} from './hosts.ts';

/** On the job's own loopback, above the ports that Linux hands out by itself. */
export const PROXY_PORT = 61_080;

/** Where every resolver library asks when resolv.conf is empty. */
export const NAME_SERVER = { host: '127.0.0.1', port: 53 };

/** Each costs every job a socket. Further ports are reached only by programs that use the proxy. */
const MAX_PORTS_BY_NAME = 16;

export interface EgressRules {
  /** The policy's hosts. */
  listed: HostRule[];
  /** The token's, if it lists any. */
  narrowedTo?: HostRule[];
  anyPublicHost: boolean;
  methods: ('HttpGet' | 'HttpPost')[];
  /** The policy's `inspect_tls`. The hosts of restrictions and injections are inspected whatever it says. */
  inspected?: true | HostRule[];
  restrictions?: Restriction[];
  injections?: Injection[];
}

/** An entry of the policy's hosts that allows only some requests. */
export interface Restriction {
  rule: HostRule;
  methods?: string[];
  /** Prefixes, which match whole segments. */
  paths?: string[];
}

/** A secret that the proxy puts in a header, and that the job never has. */
export interface Injection {
  secret: string;
  rule: HostRule;
  /** In lower case. */
  header: string;
  prefix: string;
}

export function allowsAnyHost(rules: EgressRules): boolean {
  if (rules.methods.length === 0) return false;
  if (rules.anyPublicHost && !rules.narrowedTo) return true;
  return samplesIn(rules).some((sample) => !denialReason(rules, sample));
}

/** The ports of the worker's own host that a job may reach, at the same address and port of its own loopback. */
export function loopbackDestinations(rules: EgressRules): Destination[] {
  return samplesIn(rules).filter((sample) => isLoopback(sample.host) && !denialReason(rules, sample));
}

/** The ports on which a job may reach some host by its name. Of those that HttpAllHosts allows, only the web's. */
export function portsByName(rules: EgressRules): number[] {
  const anyName = rules.anyPublicHost ? WEB_PORTS.map((port) => ({ host: '*', port })) : [];
  const ports = new Set<number>();
  for (const sample of [...anyName, ...samplesIn(rules)]) {
    const { host, port } = sample;
    if (ports.has(port) || ports.size >= MAX_PORTS_BY_NAME || isAddress(host) || isLoopback(host)) continue;
    if (!denialReason(rules, sample)) ports.add(port);
  }
  return [...ports];
}

/** Checks everything about a destination that can be checked without DNS. */
export function checkDestination(rules: EgressRules, destination: Destination): void {
  const reason = denialReason(rules, destination);
  if (reason) throw netDenied(destination, reason);
}

/** Of the addresses that an allowed name resolved to, those that may be connected to. There is at least one. */
export function usableAddresses(rules: EgressRules, destination: Destination, addresses: string[]): string[] {
  const nameIsListed = rules.listed.some((rule) => covers(rule, destination));
  // For a listed name, a listed network with no port allows its addresses on whichever port the name is listed with.
  const allows = (rule: HostRule, host: string): boolean =>
    nameIsListed && rule.port === undefined ? coversHost(rule, host) : covers(rule, { host, port: destination.port });

  const usable = addresses.filter(
    (address) =>
      isPublicAddress(address) ||
      (nameIsListed && destination.host === 'localhost' && isLoopback(address)) ||
      rules.listed.some((rule) => allows(rule, address)),
  );
  // The address is not given, or a job could map the operator's network by asking for names.
  if (usable.length === 0)
    throw netDenied(destination, "its address is not public, and the policy's hosts do not list it");
  return usable;
}

export function netDenied(destination: Destination, reason: string): ExecfleetError {
  const message = `${formatDestination(destination)} is not allowed: ${reason}`;
  return new ExecfleetError('net_denied', message, { host: destination.host });
}

export function denialReason(
  { listed, narrowedTo, anyPublicHost }: EgressRules,
  destination: Destination,
): string | undefined {
  const { host } = destination;
  if (host === '') return 'that is not a valid host name';
  if (narrowedTo && !narrowedTo.some((rule) => covers(rule, destination))) return "it is not among the token's hosts";
  if (listed.some((rule) => covers(rule, destination))) return undefined;
  if (!anyPublicHost) return "it is not among the policy's hosts";
  const isPrivate = isLoopback(host) || (isAddress(host) && !isPublicAddress(host));
  return isPrivate ? "it is not public, and the policy's hosts do not list it" : undefined;
}

// Testing one sample of each rule is enough: where two rules overlap, the narrower rule's sample lies in both.
function samplesIn(rules: EgressRules): Destination[] {
  return [...rules.listed, ...(rules.narrowedTo ?? [])].flatMap(samplesOf);
}
