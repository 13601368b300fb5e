// Which requests a job may make of a host that it may reach, and whether the proxy gets to see them.
import { capabilityForMethod } from '../job/http-request.ts';
import { type EgressRules, netDenied, type Restriction } from './egress-rules.ts';
import { type Destination, destinationOf, type HostRule, samplesOf, selects, WEB_PORTS } from './hosts.ts';

/** In the sandbox. /dev is the one place that is always the sandbox's own, and never an image's or a workspace's. */
export const TRUST_DIRECTORY = '/dev/egress';

/** The files by which a job's programs trust the worker's certificate authority. */
export const TRUST_FILES = {
  authority: `${TRUST_DIRECTORY}/worker.pem`,
  bundle: `${TRUST_DIRECTORY}/bundle.pem`,
  javaStore: `${TRUST_DIRECTORY}/bundle.jks`,
  aptConfig: `${TRUST_DIRECTORY}/apt.conf`,
  wgetConfig: `${TRUST_DIRECTORY}/wgetrc`,
};

export interface RequestTarget extends Destination {
  /** As it is sent, with the query. */
  path: string;
}

export function targetOf(url: URL): RequestTarget {
  return { ...destinationOf(url), path: url.pathname + url.search };
}

export function inspectsAny(rules: EgressRules): boolean {
  return rules.inspected === true || inspectedRules(rules).length > 0;
}

export function isInspected(rules: EgressRules, destination: Destination): boolean {
  return rules.inspected === true || inspectedRules(rules).some((rule) => selects(rule, destination));
}

/** True if there is no host that the job could reach through a tunnel, in which methods cannot be seen. */
export function enforcesMethods(rules: EgressRules): boolean {
  if (rules.inspected === true) return true;
  const inspected = inspectedRules(rules);
  const isWithin = (rule: HostRule): boolean =>
    samplesOf(rule).every((sample) =>
      inspected.some((wider) => selects(wider, sample) && prefixLength(wider) <= prefixLength(rule)),
    );
  return (!rules.anyPublicHost && rules.listed.every(isWithin)) || (rules.narrowedTo?.every(isWithin) ?? false);
}

function prefixLength(rule: HostRule): number {
  return rule.kind === 'network' ? rule.bits : 0;
}

function inspectedRules({ inspected, restrictions = [], injections = [] }: EgressRules): HostRule[] {
  const injected = injections.flatMap(({ rule }) =>
    rule.port === undefined ? WEB_PORTS.map((port) => ({ ...rule, port })) : [rule],
  );
  return [...(Array.isArray(inspected) ? inspected : []), ...restrictions.map(({ rule }) => rule), ...injected];
}

/** They bind every token, and hold even if a wider entry covers the host too. */
export function restrictionsOn({ restrictions = [] }: EgressRules, destination: Destination): Restriction[] {
  return restrictions.filter(({ rule }) => selects(rule, destination));
}

export function checkRequest(rules: EgressRules, method: string, target: RequestTarget): void {
  const reason = requestDenialReason(rules, method, target);
  if (reason) throw netDenied(target, reason);
}

/** It never has the path in it, since it is audited. */
export function requestDenialReason(rules: EgressRules, method: string, target: RequestTarget): string | undefined {
  const capability = capabilityForMethod(method);
  if (!rules.methods.includes(capability)) return `${method} needs the ${capability} capability`;
  const restrictions = restrictionsOn(rules, target);
  if (restrictions.length === 0) return undefined;

  const forMethod = restrictions.filter(
    ({ methods }) => !methods || methods.includes(method) || (method === 'HEAD' && methods.includes('GET')),
  );
  if (forMethod.length === 0) return `the policy does not allow ${method} there`;
  if (forMethod.some(({ paths }) => !paths)) return undefined;
  const [path = ''] = target.path.split('?', 1);
  if (mayLeaveItsPrefix(path)) return 'the path has a dot segment, or an encoding that could hide one';
  const isListed = forMethod.some(({ paths = [] }) => paths.some((prefix) => startsWithSegments(path, prefix)));
  return isListed ? undefined : `the policy does not allow ${method} for that path`;
}

function startsWithSegments(path: string, prefix: string): boolean {
  return path === prefix || path.startsWith(prefix.endsWith('/') ? prefix : `${prefix}/`);
}

// Servers differ in what they decode before they resolve "..", so every reading must be safe. Some also take a
// backslash for a slash, or drop what follows a semicolon, or the spaces and dots that end a name.
export function mayLeaveItsPrefix(path: string): boolean {
  const decode = (text: string): string =>
    text.replace(/%(?:u00)?([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  const decoded = decode(decode(path));
  const hasDotSegment = decoded.split(/[/\\]/).some((segment) => /^\.[.\s]*($|[\p{Cc};?#])/u.test(segment));
  // These two bytes start an overlong spelling of an ASCII character in UTF-8.
  return hasDotSegment || /[\xc0\xc1]/.test(decoded) || decode(decoded) !== decoded;
}
