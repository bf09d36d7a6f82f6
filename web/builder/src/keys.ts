// Private keys in any of OpenSSL's forms, which WebCrypto checks and writes as PKCS #8.
import {
  ECParameters,
  ECPrivateKey,
  id_ecPublicKey,
  id_secp256r1,
  id_secp384r1,
  id_secp521r1,
} from "@peculiar/asn1-ecc";
import { PrivateKey, PrivateKeyInfo } from "@peculiar/asn1-pkcs8";
import { id_rsaEncryption, RSAPrivateKey } from "@peculiar/asn1-rsa";
import { AsnConvert } from "@peculiar/asn1-schema";
import { AlgorithmIdentifier } from "@peculiar/asn1-x509";
import { PemConverter, type X509Certificate } from "@peculiar/x509";
import type { Bytes } from "./bytes";

export interface Key {
  pem: string;
  publicPart: string;
  algorithm: Algorithm | EcKeyImportParams | RsaHashedImportParams;
  isWeak: boolean;
}

const curves: Record<string, string> = { [id_secp256r1]: "P-256", [id_secp384r1]: "P-384", [id_secp521r1]: "P-521" };
const ed25519 = "1.3.101.112";

export function attempt<Result>(parse: () => Result): Result | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}

export const pemOf = (der: BufferSource, label: string): string => `${PemConverter.encode(der, label)}\n`;

export function asPkcs8(der: Bytes): PrivateKeyInfo | undefined {
  const wrap = (algorithm: string, parameters: ArrayBuffer | null): PrivateKeyInfo =>
    new PrivateKeyInfo({
      privateKeyAlgorithm: new AlgorithmIdentifier({ algorithm, parameters }),
      privateKey: new PrivateKey(der),
    });
  const curve = attempt(() => AsnConvert.parse(der, ECPrivateKey).parameters);
  if (curve) return wrap(id_ecPublicKey, AsnConvert.serialize(curve));
  if (attempt(() => AsnConvert.parse(der, RSAPrivateKey))) return wrap(id_rsaEncryption, null);
  return attempt(() => AsnConvert.parse(der, PrivateKeyInfo));
}

function algorithmOf({ algorithm, parameters }: AlgorithmIdentifier): Key["algorithm"] {
  if (algorithm === id_ecPublicKey && parameters) {
    return { name: "ECDSA", namedCurve: curves[AsnConvert.parse(parameters, ECParameters).namedCurve ?? ""] ?? "" };
  }
  if (algorithm === id_rsaEncryption) return { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
  return { name: algorithm === ed25519 ? "Ed25519" : algorithm };
}

async function publicPartOf(key: CryptoKey): Promise<string> {
  const { n, e, x, y } = await crypto.subtle.exportKey("jwk", key);
  return [n, e, x, y].join();
}

export async function keyOf(key: CryptoKey): Promise<Key> {
  const isWeak = "modulusLength" in key.algorithm && Number(key.algorithm.modulusLength) < 2048;
  const der = await crypto.subtle.exportKey("pkcs8", key);
  const algorithm = algorithmOf(AsnConvert.parse(der, PrivateKeyInfo).privateKeyAlgorithm);
  return { pem: pemOf(der, "PRIVATE KEY"), publicPart: await publicPartOf(key), algorithm, isWeak };
}

// Throws for a damaged key, and for a kind that WebCrypto lacks.
export async function readKey(info: PrivateKeyInfo): Promise<Key> {
  const algorithm = algorithmOf(info.privateKeyAlgorithm);
  return keyOf(await crypto.subtle.importKey("pkcs8", AsnConvert.serialize(info), algorithm, true, ["sign"]));
}

export async function isKeyOf(key: Key, certificate: X509Certificate): Promise<boolean> {
  return crypto.subtle.importKey("spki", certificate.publicKey.rawData, key.algorithm, true, ["verify"]).then(
    async (it) => (await publicPartOf(it)) === key.publicPart,
    () => false,
  );
}
