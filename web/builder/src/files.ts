// Reads a file that the user gave, and tells by its content what it holds.
import { PublicKey, X509Certificate, X509Crl } from "@peculiar/x509";
import { type Bytes, toBytes, toText } from "./bytes";
import { isAuthority, isSelfIssued } from "./chains";
import { type Finding, finding, Refusal } from "./findings";
import { asPkcs8, attempt, type Key, pemOf, readKey } from "./keys";

export interface HeldFile {
  name: string;
  // Its original name, if it was renamed to avoid a clash.
  givenAs?: string;
  // DER is converted to PEM. Anything else is unchanged.
  content: Bytes;
  // Its certificates and keys, written as OpenSSL writes them.
  pem: string;
  hasIntermediate: boolean;
  certificates: X509Certificate[];
  keys: Key[];
  // Such as "X509 CRL", for each block that could be read.
  labels: string[];
  // Why a block could not be read.
  faults: Partial<Record<"key" | "other", Finding>>;
}

const fileMibMax = 4;
const derSequence = 0x30;

export function plainFile(name: string, content: Bytes): HeldFile {
  return { name, content, pem: "", hasIntermediate: false, certificates: [], keys: [], labels: [], faults: {} };
}

function labelOf(der: Bytes): string | undefined {
  if (attempt(() => new X509Certificate(der))) return "CERTIFICATE";
  if (attempt(() => new X509Crl(der))) return "X509 CRL";
  if (attempt(() => new PublicKey(der))) return "PUBLIC KEY";
  return asPkcs8(der) && "PRIVATE KEY";
}

// Pasted PEM comes indented, or with any line ending. A block without its end runs to the end of the file.
function blocksIn(text: string): { label: string; body: string }[] {
  return Array.from(
    text.matchAll(/-----BEGIN ([A-Z0-9 ]+)-----(.*?)(?:-----END |$)/gs),
    ([, label = "", body = ""]) => ({ label, body }),
  );
}

async function addBlock(file: HeldFile, label: string, body: string): Promise<void> {
  const der = attempt(() => Uint8Array.from(atob(body), (it) => it.charCodeAt(0))) ?? new Uint8Array();
  if (label.endsWith("PRIVATE KEY")) {
    const info = asPkcs8(der);
    const key = info && (await readKey(info).catch(() => undefined));
    const isLocked = label.startsWith("ENCRYPTED") || body.includes("ENCRYPTED");
    if (key) file.keys.push(key);
    else file.faults.key = finding("error", isLocked ? "lockedKey" : "unreadableKey", file.name);
  } else if (/^(.*CERTIFICATE|X509 CRL|PUBLIC KEY)$/.test(label)) {
    if (labelOf(der) !== label) file.faults.other = finding("error", "damaged", file.name, label);
    else if (label === "CERTIFICATE") file.certificates.push(new X509Certificate(der));
  }
  file.labels.push(label);
}

export async function hold(name: string, content: Bytes | string): Promise<HeldFile> {
  const file = plainFile(name, typeof content === "string" ? toBytes(content) : content);
  const derLabel = file.content[0] === derSequence && labelOf(file.content);
  if (derLabel) file.content = toBytes(pemOf(file.content, derLabel));
  for (const { label, body } of blocksIn(toText(file.content))) await addBlock(file, label, body);
  file.pem = pemOfAll(file.certificates) + file.keys.map((it) => it.pem).join("");
  file.hasIntermediate = file.certificates.some((it) => isAuthority(it) && !isSelfIssued(it));
  return file;
}

export function pemOfAll(certificates: X509Certificate[]): string {
  return certificates.map((it) => pemOf(it.rawData, "CERTIFICATE")).join("");
}

export const hasSameContent = (one: HeldFile, other: HeldFile): boolean =>
  one.content.length === other.content.length && one.content.every((byte, at) => byte === other.content[at]);

// The name itself, or else own-NAME, own2-NAME and so on.
export function freeName(name: string, isTaken: (name: string) => boolean): string {
  let free = name;
  for (let count = 1; isTaken(free); ++count) free = `own${count > 1 ? count : ""}-${name}`;
  return free;
}

export async function holdAll(files: File[], alreadyHeld: number, filesMax: number): Promise<HeldFile[]> {
  if (files.length + alreadyHeld > filesMax) throw new Refusal("tooManyFiles", filesMax);
  const large = files.find((it) => it.size > fileMibMax << 20);
  if (large) throw new Refusal("tooLarge", large.name, fileMibMax);
  return Promise.all(files.map(async (it) => hold(it.name, new Uint8Array(await it.arrayBuffer()))));
}
