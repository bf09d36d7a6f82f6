// A CA in the tab's memory. Its certificates are like those of ternmq-ctl cert, which can carry on with its files.
import * as x509 from "@peculiar/x509";
import { toHex } from "./bytes";
import { attempt, type Key, keyOf, pemOf } from "./keys";

export type Role = "device" | "service";

export interface Credential {
  certificate: string;
  key: string;
}

interface Pair {
  certificate: x509.X509Certificate;
  key: Key;
}

interface Signer {
  subject: x509.Name;
  keyId?: string;
  key: CryptoKey;
}

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const dayMs = 86_400_000;

function isAddress(host: string): boolean {
  return (
    /^[\d.:a-f]+$/i.test(host) &&
    (host.includes(":")
      ? attempt(() => new URL(`http://[${host}]`)) !== undefined
      : /^[\d.]+$/.test(host) && attempt(() => new URL(`http://${host}`).host) === host)
  );
}

export const isHost = (host: string): boolean =>
  isAddress(host) || (/^(\*\.)?\w[\w.-]{0,252}$/.test(host) && !/^[\d.]+$/.test(host));

// A name must be safe as a file name, a topic level and a shell argument.
export const isName = (name: string): boolean =>
  /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]*$/u.test(name) && new Blob([name]).size <= 64;

async function signerOf({ certificate, key }: Pair): Promise<Signer> {
  const der = x509.PemConverter.decodeFirst(key.pem);
  return {
    subject: certificate.subjectName,
    keyId: certificate.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId,
    key: await crypto.subtle.importKey("pkcs8", der, key.algorithm, false, ["sign"]),
  };
}

// Without an issuer, it makes a CA.
async function issue(name: x509.JsonNameParams, extensions: x509.Extension[], issuer?: Pair): Promise<Pair> {
  const pair = await crypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const subject = new x509.Name(name);
  const ownId = await x509.SubjectKeyIdentifierExtension.create(pair.publicKey);
  const signer = issuer ? await signerOf(issuer) : { subject, keyId: ownId.keyId, key: pair.privateKey };
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `40${toHex(crypto.getRandomValues(new Uint8Array(15)))}`,
    subject,
    issuer: signer.subject,
    publicKey: pair.publicKey,
    signingKey: signer.key,
    signingAlgorithm: { ...algorithm, ...issuer?.key.algorithm },
    // Valid from yesterday, for devices whose clocks are behind.
    notBefore: new Date(Date.now() - dayMs),
    notAfter: new Date(Date.now() + (issuer ? 825 : 7300) * dayMs),
    extensions: [
      ownId,
      ...(signer.keyId === undefined ? [] : [new x509.AuthorityKeyIdentifierExtension(signer.keyId)]),
      new x509.BasicConstraintsExtension(!issuer, undefined, true),
      // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the enum is a set of flags
      new x509.KeyUsagesExtension(issuer ? digitalSignature : keyCertSign | cRLSign, true),
      ...extensions,
    ],
  });
  return { certificate, key: await keyOf(pair.privateKey) };
}

export const asPem = ({ certificate, key }: Pair): Credential => ({
  certificate: pemOf(certificate.rawData, "CERTIFICATE"),
  key: key.pem,
});

// Caches what it issues, so that files the user has already downloaded stay valid.
export class Authority {
  private readonly issued = new Map<string, Promise<Pair>>();

  // If no existing CA is given, it creates one.
  constructor(readonly given?: Pair) {}

  async root(): Promise<Pair> {
    return this.given ?? this.once("root", () => issue([{ CN: [{ utf8String: "ternmq CA" }] }], []));
  }

  async server(hosts: string[]): Promise<Pair> {
    return this.once(`server ${hosts.join()}`, async () =>
      issue(
        [{ CN: [{ utf8String: hosts[0]?.slice(0, 64) }] }],
        [
          new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
          new x509.SubjectAlternativeNameExtension(
            hosts.map((it) => new x509.GeneralName(isAddress(it) ? "ip" : "dns", it)),
          ),
        ],
        await this.root(),
      ),
    );
  }

  async client(name: string, role: Role): Promise<Pair> {
    const unit = role === "device" ? [] : [{ OU: [{ utf8String: `ternmq:${role}` }] }];
    return this.once(`${role} ${name}`, async () =>
      issue(
        [...unit, { CN: [{ utf8String: name }] }],
        [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])],
        await this.root(),
      ),
    );
  }

  private async once(request: string, make: () => Promise<Pair>): Promise<Pair> {
    const answer = this.issued.get(request) ?? make();
    this.issued.set(request, answer);
    return answer;
  }
}
