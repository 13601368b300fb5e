// The address rules, with a made-up name server. Nothing here opens a connection.
import {
  allowsAnyHost,
  canonicalHost,
  type EgressRules,
  hostEntrySchema,
  hostRuleOf,
  loopbackDestinations,
} from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { Firewall } from './firewall.ts';

const PUBLIC = '93.184.216.34';

function rules(listed: string[], more: Partial<EgressRules> & { token?: string[] } = {}): EgressRules {
  return {
    listed: listed.map(hostRuleOf),
    narrowedTo: more.token?.map(hostRuleOf),
    anyPublicHost: false,
    methods: ['HttpGet'],
    ...more,
  };
}

function firewallFor(given: EgressRules, ...answers: string[][]) {
  const events: [string, object][] = [];
  const asked: string[] = [];
  const resolver = async (name: string) => answers[asked.push(name) - 1] ?? answers.at(-1) ?? [PUBLIC];
  const firewall = new Firewall(given, async (kind, payload) => void events.push([kind, payload]), { resolver });
  const reach = (host: string, port = 443, method?: string) =>
    firewall.admit({ host: canonicalHost(host) ?? '', port, method }).then(
      ({ addresses }) => addresses,
      ({ code }) => code,
    );
  return { firewall, reach, events, asked };
}

test.each<[string, string, number, boolean]>([
  ['a.test', 'a.test', 80, true],
  ['a.test', 'A.Test.', 443, true],
  ['a.test', 'a.test', 8443, false],
  ['a.test', 'b.a.test', 443, false],
  ['a.test', 'a.test.evil.test', 443, false],
  ['a.test', 'a.test@evil.test', 443, false],
  ['a.test:8443', 'a.test', 8443, true],
  ['a.test:8443', 'a.test', 443, false],
  ['*.a.test', 'c.b.a.test', 443, true],
  ['*.a.test', 'a.test', 443, false],
  ['*.a.test', 'evila.test', 443, false],
  ['bücher.test', 'xn--bcher-kva.test', 443, true],
  [PUBLIC, '0x5d.184.216.34', 80, true],
  [PUBLIC, 'a.test', 80, false],
  ['[2606:2800::1]:81', '2606:2800:0:0::1', 81, true],
])('the entry %s, asked for %s:%i, allows it: %s', async (entry, host, port, allowed) => {
  const { reach, asked } = firewallFor(rules([entry]));
  expect((await reach(host, port)) !== 'net_denied').toBe(allowed);
  // A name that is not allowed is not even looked up, since the look-up alone could carry data out.
  if (!allowed) expect(asked).toEqual([]);
});

test.each([
  '',
  '*',
  '*.',
  'a.*.test',
  'https://a.test',
  'a.test/path',
  'a b',
  'a.test:0',
  'a.test:65536',
  '8080',
  '10.0.0.0/33',
  '*.10.0.0.1',
])('%j is no host entry', (entry) => expect(hostEntrySchema.safeParse(entry).success).toBe(false));

test.each([
  ...[
    '127.0.0.1',
    '127.9.9.9',
    '0.0.0.0',
    '10.1.2.3',
    '172.16.0.1',
    '192.168.1.1',
    '169.254.1.1',
    '100.64.0.1',
    '224.0.0.1',
    '255.255.255.255',
  ],
  ...['::', '::1', 'fe80::1', 'fd00::1', '::ffff:10.0.0.1', '::a00:1', '64:ff9b::a00:1', '2002:a00:1::'],
])('%s is refused, behind a listed name and under HttpAllHosts alike', async (address) => {
  expect(await firewallFor(rules(['a.test']), [address]).reach('a.test')).toBe('net_denied');
  const anywhere = firewallFor(rules([], { anyPublicHost: true }), [address]);
  expect([await anywhere.reach('a.test'), await anywhere.reach(address)]).toEqual(['net_denied', 'net_denied']);
});

test('HttpAllHosts allows any public host, but no spelling of a private one', async () => {
  const { reach } = firewallFor(rules([], { anyPublicHost: true }));
  expect(await reach('b.test', 8443)).toEqual([PUBLIC]);
  for (const host of ['localhost', 'LOCALHOST.', '2130706433', '0177.1', '[::ffff:7f00:1]'])
    expect(await reach(host), host).toBe('net_denied');
});

test('a private address is allowed once the policy lists it or its network, and no further', async () => {
  expect(
    await firewallFor(rules(['db.test:5443', '10.0.0.0/8']), ['10.1.2.3', '192.168.0.1', PUBLIC]).reach(
      'db.test',
      5443,
    ),
  ).toEqual(['10.1.2.3', PUBLIC]);
  expect(await firewallFor(rules(['10.0.0.0/8'])).reach('10.1.2.3')).toEqual(['10.1.2.3']);
  expect(await firewallFor(rules(['10.0.0.0/8'])).reach('10.1.2.3', 22)).toBe('net_denied');
  const onePort = firewallFor(rules(['127.0.0.1:8080', 'a.test'], { anyPublicHost: true }), ['127.0.0.1']);
  expect([await onePort.reach('a.test'), await onePort.reach('b.test', 6379)]).toEqual(['net_denied', 'net_denied']);
});

test('a name is resolved once, so it cannot move after the check', async () => {
  const { reach, asked } = firewallFor(rules(['a.test']), [PUBLIC], ['127.0.0.1']);
  expect([await reach('a.test'), await reach('A.test.', 80)]).toEqual([[PUBLIC], [PUBLIC]]);
  expect(asked).toEqual(['a.test']);
});

test("a token's hosts narrow the policy's and HttpAllHosts, and an empty list allows nothing", async () => {
  const narrowed = firewallFor(rules(['*.a.test'], { token: ['x.a.test', 'b.test'] }));
  expect(await Promise.all(['x.a.test', 'y.a.test', 'b.test'].map((host) => narrowed.reach(host)))).toEqual([
    [PUBLIC],
    'net_denied',
    'net_denied',
  ]);
  expect(await firewallFor(rules([], { anyPublicHost: true, token: ['a.test'] })).reach('b.test')).toBe('net_denied');

  const none = [
    rules([]),
    rules(['a.test'], { token: [] }),
    rules(['a.test'], { token: ['b.test'] }),
    rules(['a.test'], { methods: [] }),
    rules([], { anyPublicHost: true, token: [] }),
  ];
  const some = [
    rules(['a.test']),
    rules(['*.test'], { token: ['*.a.test'] }),
    rules(['a.test'], { token: ['*.test'] }),
    rules([], { anyPublicHost: true }),
  ];
  expect([none.map(allowsAnyHost), some.map(allowsAnyHost)]).toEqual([none.map(() => false), some.map(() => true)]);
  expect(
    loopbackDestinations(rules(['localhost:81', '127.0.0.1:82', 'a.test'], { token: ['*.test', 'localhost:81'] })),
  ).toContainEqual({ host: 'localhost', port: 81 });
});

test('methods go by capability', async () => {
  const { reach } = firewallFor(rules(['a.test']));
  expect(await Promise.all(['GET', 'HEAD', 'POST', 'DELETE'].map((method) => reach('a.test', 80, method)))).toEqual([
    [PUBLIC],
    [PUBLIC],
    'net_denied',
    'net_denied',
  ]);
});

test('events are bounded, yet no flood can hide a new destination', async () => {
  const { firewall, reach, events } = firewallFor(rules(['*.a.test']));
  for (let count = 0; count < 1000; count++) await Promise.all([reach('usual.a.test'), reach(`${count}.b.test`)]);
  await reach('hidden.a.test');
  await firewall.close();
  expect(events.slice(200)).toEqual([
    ['egress.allowed', { host: 'hidden.a.test', port: 443, method: null, addresses: [PUBLIC] }],
    ['egress.summary', { allowed: 1001, denied: 1000, unrecorded: 1800 }],
  ]);

  const crawler = firewallFor(rules(['*.a.test']));
  for (let count = 0; count < 600; count++) await crawler.reach(`${count}.a.test`);
  expect([crawler.events.length, crawler.asked.length, await crawler.reach('more.a.test')]).toEqual([
    500 + 100,
    500,
    'net_denied',
  ]);
});

test('many allowed requests hide no refusal, no new method and no use of a secret', async () => {
  const { firewall, reach, events } = firewallFor(rules(['a.test']));
  for (let count = 0; count < 150; count++) await reach('a.test', 443, 'GET');
  for (const method of ['POST', 'HEAD', 'HEAD']) await reach('a.test', 443, method);
  for (let count = 0; count < 10_002; count++)
    await firewall.admit({ host: 'a.test', port: 443, method: 'GET', secrets: ['key'] });
  await firewall.close();
  expect(events.slice(100, 103)).toMatchObject([
    ['egress.denied', { method: 'POST' }],
    ['egress.allowed', { method: 'HEAD' }],
    ['egress.allowed', { secrets: ['key'] }],
  ]);
  expect(events.slice(10_102)).toEqual([
    ['egress.summary', { allowed: 10_154, denied: 1, unrecorded: 53, secretUses: { key: 10_002 } }],
  ]);
});

test('a connection that cannot be recorded is not made', async () => {
  const firewall = new Firewall(rules([PUBLIC]), () => Promise.reject(new Error('Redis is away')));
  await expect(firewall.admit({ host: PUBLIC, port: 80 })).rejects.toThrow('Redis is away');
});
