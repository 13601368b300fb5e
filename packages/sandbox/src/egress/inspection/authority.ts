// The worker's certificate authority. Its key is made in memory when it is first needed, and is never written anywhere.
import {
  constants,
  createHash,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  sign,
  X509Certificate,
} from 'node:crypto';
import { createSecureContext, type SecureContext } from 'node:tls';
import { DAY_MS, isAddress, isLoopback } from '@execfleet/protocol';
import type * as Asn1 from '@peculiar/asn1-schema';
import type * as X509 from '@peculiar/asn1-x509';

const ECDSA_WITH_SHA256 = '1.2.840.10045.4.3.2';
const COMMON_NAME = '2.5.4.3';

/** The authority ends with its process, so its own dates only have to outlast that. */
const LIFETIME_MS = { authority: 20 * 365 * DAY_MS, server: 30 * DAY_MS };
const RENEW_AFTER_MS = DAY_MS;
const MAX_KEPT = 256;

// Loaded with the authority, since they take 60 ms and 10 MB that a worker which inspects nothing is spared.
let asn1: typeof Asn1;
let x509: typeof X509;

interface Party {
  name: X509.Name;
  publicKey: KeyObject;
  privateKey: KeyObject;
}

class Authority {
  readonly certificate: X509Certificate;
  // Each worker's has a name of its own, so that a client which has kept another's does not try that one.
  readonly #own = newParty(`execfleet worker ${randomBytes(8).toString('hex')}`);
  readonly #server = newParty('execfleet proxy');
  readonly #contexts = new Map<string, { context: SecureContext; madeAt: number }>();

  constructor() {
    this.certificate = this.#issue(this.#own, LIFETIME_MS.authority, [
      extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: true, pathLenConstraint: 0 }), true),
      extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.keyCertSign), true),
    ]);
  }

  /** What the proxy needs to answer as this host, which must be canonical. */
  contextFor(host: string): SecureContext {
    const kept = this.#contexts.get(host);
    if (kept && Math.abs(Date.now() - kept.madeAt) < RENEW_AFTER_MS) return kept.context;

    // A job may call a loopback port by any of its names.
    const hosts = new Set([host, ...(isLoopback(host) ? ['localhost', '127.0.0.1', '::1'] : [])]);
    const names = [...hosts].map(
      (each) => new x509.GeneralName(isAddress(each) ? { iPAddress: each } : { dNSName: each }),
    );
    const certificate = this.#issue(this.#server, LIFETIME_MS.server, [
      extension(x509.id_ce_subjectAltName, new x509.SubjectAlternativeName(names)),
      extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.digitalSignature), true),
      extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_serverAuth])),
    ]);
    const context = createSecureContext({
      cert: certificate.toString(),
      key: this.#server.privateKey.export({ type: 'pkcs8', format: 'pem' }),
      secureOptions: constants.SSL_OP_NO_RENEGOTIATION,
    });
    if (this.#contexts.size >= MAX_KEPT) this.#contexts.clear();
    this.#contexts.set(host, { context, madeAt: Date.now() });
    return context;
  }

  #issue(subject: Party, lifetimeMs: number, extensions: X509.Extension[]): X509Certificate {
    const algorithm = new x509.AlgorithmIdentifier({ algorithm: ECDSA_WITH_SHA256 });
    // X.509 has no fractions of a second.
    const now = Math.floor(Date.now() / 1000) * 1000;
    const issuerKey = new x509.AuthorityKeyIdentifier({ keyIdentifier: new x509.KeyIdentifier(keyIdOf(this.#own)) });
    const tbsCertificate = new x509.TBSCertificate({
      version: x509.Version.v3,
      // The first byte keeps the number positive, and its encoding minimal.
      serialNumber: Uint8Array.of(1, ...randomBytes(15)).buffer,
      signature: algorithm,
      issuer: this.#own.name,
      validity: new x509.Validity({ notBefore: new Date(now - DAY_MS), notAfter: new Date(now + lifetimeMs) }),
      subject: subject.name,
      subjectPublicKeyInfo: asn1.AsnConvert.parse(publicKeyOf(subject), x509.SubjectPublicKeyInfo),
      // Python 3.13 refuses a certificate without the two identifiers.
      extensions: new x509.Extensions([
        ...extensions,
        extension(x509.id_ce_subjectKeyIdentifier, new x509.SubjectKeyIdentifier(keyIdOf(subject))),
        extension(x509.id_ce_authorityKeyIdentifier, issuerKey),
      ]),
    });
    const signature = sign('sha256', encode(tbsCertificate), this.#own.privateKey);
    const signatureValue = Uint8Array.from(signature).buffer;
    return new X509Certificate(
      encode(new x509.Certificate({ tbsCertificate, signatureAlgorithm: algorithm, signatureValue })),
    );
  }
}

let authority: Authority | undefined;

export function workerAuthority(): Authority {
  if (authority) return authority;
  // Unlike createRequire, this is seen when the source is bundled, and unlike import() it does not make building a sandbox wait.
  [asn1, x509] = [require('@peculiar/asn1-schema'), require('@peculiar/asn1-x509')];
  authority = new Authority();
  return authority;
}

function newParty(commonName: string): Party {
  const value = new x509.AttributeValue({ utf8String: commonName });
  const attribute = new x509.AttributeTypeAndValue({ type: COMMON_NAME, value });
  const name = new x509.Name([new x509.RelativeDistinguishedName([attribute])]);
  return { name, ...generateKeyPairSync('ec', { namedCurve: 'P-256' }) };
}

function publicKeyOf({ publicKey }: Party): Buffer {
  return publicKey.export({ type: 'spki', format: 'der' });
}

function keyIdOf(party: Party): Uint8Array {
  return Uint8Array.from(createHash('sha256').update(publicKeyOf(party)).digest().subarray(0, 20));
}

function extension(extnID: string, value: object, critical = false): X509.Extension {
  return new x509.Extension({ extnID, critical, extnValue: new asn1.OctetString(encode(value)) });
}

function encode(value: object): Uint8Array {
  return new Uint8Array(asn1.AsnConvert.serialize(value));
}
