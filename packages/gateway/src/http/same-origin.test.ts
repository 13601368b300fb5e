import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { certificateIn } from '../../../../test/support/servers/servers.ts';
import { ownHostMatcher } from './same-origin.ts';

const LOOPBACK = ['localhost', 'LOCALHOST.:9', '127.0.0.1:8003', '[::1]:8003'];
const NEVER = [
  '',
  'evil.test',
  '127.0.0.1.evil.test',
  'localhost@evil.test',
  'evil.test@localhost',
  'localhost:80:80',
  'xfleet.test',
];
const ADDRESSES = ['10.1.2.3:8003', '[2001:db8::1]'];

test('on loopback it answers to loopback, and to the names that it is given', () => {
  const named = ['Fleet.test:443', 'a.b.example.test'];
  const isOwn = ownHostMatcher({}, ['fleet.test', '*.example.test']);
  expect([...LOOPBACK, ...NEVER, ...ADDRESSES, ...named].filter(isOwn)).toEqual([...LOOPBACK, ...named]);
});

test("beyond loopback it also answers to any address, and to its machine's name", () => {
  const isOwn = ownHostMatcher({ host: '0.0.0.0' }, []);
  expect([...NEVER, ...ADDRESSES, hostname()].filter(isOwn)).toEqual([...ADDRESSES, hostname()]);
});

test("it answers to its certificate's names", () => {
  const { cert } = certificateIn(temporaryDirectory(), 'fleet.test');
  expect([...NEVER, 'fleet.test:8003'].filter(ownHostMatcher({ tlsCert: cert }, []))).toEqual(['fleet.test:8003']);
});
