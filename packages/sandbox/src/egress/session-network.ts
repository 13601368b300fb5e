import { EventEmitter } from 'node:events';
import { type Destination, type HostRule, hostRuleOf, isAddress, type Network, selects } from '@execfleet/protocol';

/** A session's own limits on where it connects, within its egress rules. They can change while it is open. */
export class SessionNetwork extends EventEmitter<{ change: [] }> {
  #only: HostRule[] | undefined;
  #except: HostRule[] = [];

  constructor(network: Network = {}) {
    super();
    this.set(network);
  }

  set({ only, except = [] }: Network): void {
    this.#only = only?.map(hostRuleOf);
    this.#except = except.map(hostRuleOf);
    this.emit('change');
  }

  /** It needs no DNS, so a name that is refused is never looked up. */
  denialReason(destination: Destination): string | undefined {
    const isSelected = (rule: HostRule): boolean => selects(rule, destination);
    if (this.#only && !this.#only.some(isSelected)) return "it is not among the session's hosts";
    return this.#except.some(isSelected) ? 'the session excludes it' : undefined;
  }

  /** `addresses` is empty where an upstream proxy resolves the name, which may then lead anywhere. */
  excludesAddress({ host, port }: Destination, addresses: string[]): boolean {
    const networks = this.#except.filter(({ kind }) => kind === 'network');
    if (addresses.length === 0) return !isAddress(host) && networks.length > 0;
    return addresses.some((address) => networks.some((rule) => selects(rule, { host: address, port })));
  }
}
