// The authorities that the worker believes: Node's, the host's, and those of NODE_EXTRA_CA_CERTS. A job that checks a
// server for itself uses the host's, so a server that it could reach stays reachable once the worker checks for it.
import { X509Certificate } from 'node:crypto';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { tryReadText } from '../rootfs/host-files.ts';

/** Debian's and Alpine's, Red Hat's, and SUSE's. */
const HOST_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
];

const CERTIFICATE = /-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g;

let roots: X509Certificate[] | undefined;

export function trustedRoots(): X509Certificate[] {
  roots ??= readRoots();
  return roots;
}

function readRoots(): X509Certificate[] {
  const files = [...HOST_BUNDLES, process.env.NODE_EXTRA_CA_CERTS ?? ''].map((file) => tryReadText(file) ?? '');
  const bodies = [...[...rootCertificates, ...files].join('\n').matchAll(CERTIFICATE)].map(([, body = '']) =>
    body.replace(/\s/g, ''),
  );
  return [...new Set(bodies)].flatMap((body) => {
    try {
      return [new X509Certificate(Buffer.from(body, 'base64'))];
    } catch {
      // One damaged entry must not take the others' trust with it.
      return [];
    }
  });
}

let context: SecureContext | undefined;

export function clientContext(): SecureContext {
  context ??= createSecureContext({ ca: trustedRoots().map(String) });
  return context;
}
