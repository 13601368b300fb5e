const ISSUER = { EXECFLEET_PUBLIC_KEYS: 'issuer.pub' };

/** The first entry is for whoever issues tokens. Producers may share the gateway's Redis user, or use the gateway. */
export const ROLES: { directory: string; user: string; settings: Record<string, string> }[] = [
  { directory: '.', user: 'producer', settings: { EXECFLEET_POLICY: 'worker/policy.yaml' } },
  {
    directory: 'worker',
    user: 'worker',
    settings: { ...ISSUER, EXECFLEET_POLICY: 'policy.yaml', EXECFLEET_WORKER_KEY: 'worker.key' },
  },
  {
    directory: 'gateway',
    user: 'producer',
    settings: { ...ISSUER, EXECFLEET_NOTARY_URL: 'http://127.0.0.1:8004', EXECFLEET_NOTARY_PUBLIC_KEY: 'notary.pub' },
  },
  {
    directory: 'notary',
    user: 'notary',
    settings: { ...ISSUER, EXECFLEET_NOTARY_KEY: 'notary.key', EXECFLEET_NOTARY_DIR: '.' },
  },
];
