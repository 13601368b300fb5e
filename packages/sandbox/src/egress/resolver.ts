// A sandbox's name server, for programs that know nothing of proxies. It leads each allowed name to the proxy, and never
// asks another server: the proxy resolves the name itself, once the program has connected.
import type { Socket } from 'node:dgram';
import { canonicalHost } from '@execfleet/protocol';
import { decode, encode, RECURSION_AVAILABLE, RECURSION_DESIRED } from 'dns-packet';
import type { Firewall } from './firewall.ts';

/** What every allowed name resolves to. It is on the sandbox's loopback, but is no address that a job would choose. */
export const NAMED_ADDRESS = '127.0.61.80';

const MAX_QUERY_BYTES = 1232;
const NO_SUCH_NAME = 3;
const TTL_SECONDS = 60;

/** `beforeAnswer` is called whenever a program is about to learn the address. */
export function serveNames(socket: Socket, firewall: () => Firewall | undefined, beforeAnswer: () => void): void {
  socket
    .on('error', () => {})
    .on('message', (query, sender) => {
      const allows = (name: string): boolean => {
        const isAllowed = firewall()?.allowsName(name) ?? false;
        if (isAllowed) beforeAnswer();
        return isAllowed;
      };
      try {
        const answer = query.length <= MAX_QUERY_BYTES && answerTo(query, allows);
        if (answer) socket.send(answer, sender.port, sender.address, () => {});
      } catch {
        // What is not a query gets no answer.
      }
    });
}

function answerTo(query: Buffer, allows: (name: string) => boolean): Buffer | undefined {
  const { id, type, questions = [] } = decode(query);
  const [question] = questions;
  if (type !== 'query' || !question || questions.length > 1) return undefined;
  const { name } = question;
  const isAllowed = allows(canonicalHost(name) ?? '');
  return encode({
    ...{ id, type: 'response', questions },
    flags: RECURSION_DESIRED | RECURSION_AVAILABLE | (isAllowed ? 0 : NO_SUCH_NAME),
    answers: isAllowed && question.type === 'A' ? [{ type: 'A', name, ttl: TTL_SECONDS, data: NAMED_ADDRESS }] : [],
  });
}
