import { expect, test } from 'vitest';
import type { EgressRules } from './egress-rules.ts';
import { hostRuleOf } from './hosts.ts';
import { enforcesMethods, requestDenialReason } from './request-rules.ts';

const rulesFor = (listed: string[], more: Partial<EgressRules> = {}): EgressRules => ({
  ...{ listed: listed.map(hostRuleOf), anyPublicHost: false, methods: ['HttpGet', 'HttpPost'] },
  ...more,
});

const narrowed = rulesFor(['*.test'], { restrictions: [{ rule: hostRuleOf('a.test'), paths: ['/in'] }] });
const allows = (path: string) => !requestDenialReason(narrowed, 'GET', { host: 'a.test', port: 443, path });

test.each(['/in', '/in/', '/in?a=/../b', '/in/.well-known/a..b', '/in/@scope%2fname', '/in/100%2525', '/in/.%C3%A9'])(
  '%s is within /in',
  (path) => expect(allows(path)).toBe(true),
);

test.each([
  ...['/', '/inn', '/IN', '//in', '/in;a', '/in/..', '/in/../a', '/in/./a', '/in/%2E%2e/a', '/in/a%2f..%2f..%2fb'],
  ...['/in/%252e%252e/a', '/in/%25252e%25252e/a', '/in/..;/a', '/in/..\\a', '/in/..%5ca', '/in/..%20/a', '/in/..%00/a'],
  ...['/in/%u002e%u002e/a', '/in/#/../../a', '/in/.../a', '/in/%c0%ae%c0%ae/a', '/in/..%3f', '/in/.%09./a'],
])('%s is not', (path) => expect(allows(path)).toBe(false));

test.each([
  [['a.test'], [], false],
  [['a.test', 'b.test'], ['a.test'], false],
  [['a.test:8443', '*.b.a.test'], ['a.test', '*.a.test'], true],
  [['*.a.test'], ['b.a.test'], false],
  [['a.test'], ['a.test:443'], false],
  [['10.0.0.0/8'], ['10.0.0.0/16'], false],
  [['10.1.0.0/16'], ['10.0.0.0/8'], true],
])('with the hosts %j and %j inspected, methods are enforced: %s', (listed, inspected, expected) => {
  const rules = rulesFor(listed, { inspected: inspected.map(hostRuleOf) });
  expect([enforcesMethods(rules), enforcesMethods({ ...rules, anyPublicHost: true })]).toEqual([expected, false]);
});
