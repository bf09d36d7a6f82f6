// A CA in the tab's memory. Its certificates are like those of ternmq-ctl cert, which can carry on with its files.
import * as x509 from "@peculiar/x509";
import { toHex } from "./bytes";
import { attempt, pemOf } from "./keys";

export type Role = "device" | "service";

export interface Credential {
  certificate: string;
  key: string;
}

interface Issued extends Credential {
  subject: x509.Name;
  pair: CryptoKeyPair;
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

// It becomes a file's name, a topic level and a word of a command.
export const isName = (name: string): boolean =>
  /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]*$/u.test(name) && new Blob([name]).size <= 64;

async function issue(name: x509.JsonNameParams, extensions: x509.Extension[], issuer?: Issued): Promise<Issued> {
  const pair = await crypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const subject = new x509.Name(name);
  const signer = issuer ?? { pair, subject };
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `40${toHex(crypto.getRandomValues(new Uint8Array(15)))}`,
    subject,
    issuer: signer.subject,
    publicKey: pair.publicKey,
    signingKey: signer.pair.privateKey,
    signingAlgorithm: algorithm,
    // Valid from yesterday, for devices whose clocks are behind.
    notBefore: new Date(Date.now() - dayMs),
    notAfter: new Date(Date.now() + (issuer ? 825 : 7300) * dayMs),
    extensions: [
      await x509.SubjectKeyIdentifierExtension.create(pair.publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(signer.pair.publicKey),
      new x509.BasicConstraintsExtension(!issuer, undefined, true),
      // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the enum is a set of flags
      new x509.KeyUsagesExtension(issuer ? digitalSignature : keyCertSign | cRLSign, true),
      ...extensions,
    ],
  });
  const key = pemOf(await crypto.subtle.exportKey("pkcs8", pair.privateKey), "PRIVATE KEY");
  return { certificate: pemOf(certificate.rawData, "CERTIFICATE"), key, subject, pair };
}

// The same request gets the same answer, so what the user has downloaded stays good.
export class Authority {
  private readonly issued = new Map<string, Promise<Issued>>();

  async root(): Promise<Issued> {
    return this.once("root", () => issue([{ CN: [{ utf8String: "ternmq CA" }] }], []));
  }

  async server(hosts: string[]): Promise<Credential> {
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

  async client(name: string, role: Role): Promise<Credential> {
    const unit = role === "device" ? [] : [{ OU: [{ utf8String: `ternmq:${role}` }] }];
    return this.once(`${role} ${name}`, async () =>
      issue(
        [...unit, { CN: [{ utf8String: name }] }],
        [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])],
        await this.root(),
      ),
    );
  }

  private async once(request: string, make: () => Promise<Issued>): Promise<Issued> {
    const answer = this.issued.get(request) ?? make();
    this.issued.set(request, answer);
    return answer;
  }
}
