import ipaddr from 'ipaddr.js';
import { z } from 'zod';
import { quote } from '../encoding/text.ts';

export const WEB_PORTS = [80, 443];

/** A canonical name or address, and a port. */
export interface Destination {
  host: string;
  port: number;
}

/** One entry of a policy's or a token's `hosts`. Without a port it stands for 80 and 443. */
export type HostRule = { port?: number } & (
  | { kind: 'name'; name: string }
  | { kind: 'subdomains'; name: string }
  | { kind: 'network'; address: string; bits: number }
);

export const hostEntrySchema = z.string().refine((entry) => parseHostRule(entry) !== undefined, {
  error: ({ input }) =>
    `must be like example.com, example.com:8443, *.example.com, 10.0.0.7:80 or 10.0.0.0/8, not ${quote(input)}`,
});

/** Every name right below it must lead to the gateway. */
export const portsDomainSchema = z
  .string()
  .toLowerCase()
  .regex(
    /^([a-z\d-]{1,63}\.)*[a-z][a-z\d-]{0,62}(:\d{1,5})?$/,
    'must be a domain such as sandboxes.example.com, with no "*." before it, and perhaps with a port',
  );

/** For an entry that the schema has accepted. */
export function hostRuleOf(entry: string): HostRule {
  const rule = parseHostRule(entry);
  if (!rule) throw new TypeError(`${quote(entry)} is not a host entry`);
  return rule;
}

/** One spelling for each host: lower case, Punycode, no last dot, and 0x7f.1 or ::ffff:7f00:1 as 127.0.0.1. */
export function canonicalHost(written: string): string | undefined {
  const bracketed = written.includes(':') && !written.startsWith('[') ? `[${written}]` : written;
  if (written.length > 255 || /[\s/\\?#@%]/.test(written) || !URL.canParse(`http://${bracketed}:1`)) return undefined;
  const host = new URL(`http://${bracketed}:1`).hostname;
  if (host.startsWith('[')) return ipaddr.process(host.slice(1, -1)).toString();
  return /^([\w-]{1,63}\.)*[\w-]{1,63}\.?$/.test(host) ? host.replace(/\.$/, '') : undefined;
}

/** The host is '' if the URL's host name is invalid. */
export function destinationOf({ hostname, port, protocol }: URL): Destination {
  return { host: canonicalHost(hostname) ?? '', port: Number(port || (protocol === 'https:' ? 443 : 80)) };
}

export function formatDestination({ host, port }: Destination): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** True if a canonical host is an IP address. */
export function isAddress(host: string): boolean {
  // The library throws and catches an error for each name, which every job would pay for each of the policy's hosts.
  return host.includes(':') || (/^[\d.]+$/.test(host) && ipaddr.IPv4.isValidFourPartDecimal(host));
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || (isAddress(host) && ipaddr.process(host).range() === 'loopback');
}

// Looks public, but on Azure it is the platform's own agent.
const AZURE_HOST_AGENT = '168.63.129.16';

export function isPublicAddress(address: string): boolean {
  const parsed = ipaddr.process(address);
  if (parsed.range() !== 'unicast') return false;
  // All of IPv6's public space is in 2000::/3. Outside it lie other ways to spell an IPv4 address.
  return parsed.kind() === 'ipv4' ? parsed.toString() !== AZURE_HOST_AGENT : inNetwork(address, '2000::', 3);
}

export function coversHost(rule: HostRule, host: string): boolean {
  switch (rule.kind) {
    case 'name':
      return host === rule.name;
    case 'subdomains':
      return host.endsWith(`.${rule.name}`);
    case 'network':
      return isAddress(host) && inNetwork(host, rule.address, rule.bits);
  }
}

function portsOf({ port }: HostRule): number[] {
  return port === undefined ? WEB_PORTS : [port];
}

export function covers(rule: HostRule, { host, port }: Destination): boolean {
  return coversHost(rule, host) && portsOf(rule).includes(port);
}

/** For a list that picks among the hosts that are allowed already. There, an entry without a port is for every port. */
export function selects(rule: HostRule, { host, port }: Destination): boolean {
  return coversHost(rule, host) && (rule.port ?? port) === port;
}

/** One example destination for each of the rule's ports. Any rule that contains this rule covers the examples too. */
export function samplesOf(rule: HostRule): Destination[] {
  const host = rule.kind === 'network' ? rule.address : rule.kind === 'name' ? rule.name : `*.${rule.name}`;
  return portsOf(rule).map((port) => ({ host, port }));
}

function inNetwork(address: string, network: string, bits: number): boolean {
  const [one, other] = [ipaddr.process(address), ipaddr.process(network)];
  return one.kind() === other.kind() && one.match(other, bits);
}

const ENTRY =
  /^(?<wildcard>\*\.)?(?<host>\[[^\]]+\]|[^:/]+|[^/]*:[^/]*:[^/]*)(?:\/(?<bits>\d{1,3}))?(?::(?<port>\d{1,5}))?$/;

function parseHostRule(entry: string): HostRule | undefined {
  const groups = (entry.length <= 300 && ENTRY.exec(entry)?.groups) || {};
  const host = groups.host === undefined ? undefined : canonicalHost(groups.host);
  const port = groups.port === undefined ? undefined : Number(groups.port);
  if (host === undefined || (port !== undefined && (port < 1 || port > 65_535))) return undefined;
  if (!isAddress(host))
    return groups.bits ? undefined : { kind: groups.wildcard ? 'subdomains' : 'name', name: host, port };

  // An operator who writes 8080 or 10.1 does not mean 0.0.31.144 or 10.0.0.1.
  const asWritten = host === groups.host || groups.host?.includes(':');
  const width = host.includes(':') ? 128 : 32;
  const bits = Number(groups.bits ?? width);
  return groups.wildcard || !asWritten || bits > width ? undefined : { kind: 'network', address: host, bits, port };
}
