// Finds, among imported files, the CA that an earlier build used and what it issued.
import { SubjectAlternativeNameExtension, type X509Certificate } from "@peculiar/x509";
import { Authority, type Credential, isName, type Role } from "./authority";
import { firstWith, isAuthority, isForServers, isSelfIssued, isSignedBy, nameOf } from "./chains";
import { type HeldFile, pemOfAll } from "./files";
import { isKeyOf } from "./keys";
import { entriesOf, fileNameIn, type Table } from "./settings";

type Files = Map<string, HeldFile>;

const certificatesIn = (settings: Table, files: Files, setting: string): X509Certificate[] =>
  entriesOf(settings, "listener").flatMap((it) => files.get(fileNameIn(it[setting]))?.certificates ?? []);

// The client CAs or, if there are none, the CAs that issued the server's certificates.
export function authoritiesInUse(settings: Table, files: Files): X509Certificate[] {
  const ofClients = certificatesIn(settings, files, "client_ca");
  if (ofClients.length > 0) return ofClients;
  const issuers = certificatesIn(settings, files, "certificate").map((it) => it.issuer);
  return [...files.values()]
    .flatMap((it) => it.certificates)
    .filter((it) => isAuthority(it) && issuers.includes(it.subject));
}

export async function authorityWithKey(candidates: X509Certificate[], files: Files): Promise<Authority | undefined> {
  const keys = [...files.values()].flatMap((it) => it.keys);
  for (const certificate of candidates.filter((it) => isAuthority(it) && isSelfIssued(it))) {
    const key = await firstWith(keys, (it) => isKeyOf(it, certificate));
    if (key) return new Authority({ certificate, key });
  }
  return undefined;
}

export function hostsIn(settings: Table, files: Files): string[] {
  const names = certificatesIn(settings, files, "certificate")[0]?.getExtension(SubjectAlternativeNameExtension)?.names;
  return names?.items.filter((it) => it.type === "dns" || it.type === "ip").map((it) => it.value) ?? [];
}

function hasRole(certificate: X509Certificate, role: Role): boolean {
  const units = certificate.subjectName.getField("OU").filter((it) => it.startsWith("ternmq:"));
  return units.join() === (role === "device" ? "" : `ternmq:${role}`);
}

// The page and ternmq-ctl cert both name a client's files after it.
export async function heldClient(
  files: Files,
  issuer: X509Certificate,
  name: string,
  role: Role,
): Promise<Credential | undefined> {
  const [certificate, key] = [files.get(`${name}.crt`)?.certificates[0], files.get(`${name}.key`)?.keys[0]];
  if (!certificate || !key || nameOf(certificate) !== name || isForServers(certificate)) return undefined;
  const fits = hasRole(certificate, role) && certificate.notAfter > new Date() && (await isKeyOf(key, certificate));
  return fits && (await isSignedBy(certificate, issuer))
    ? { certificate: pemOfAll([certificate]), key: key.pem }
    : undefined;
}

export async function heldClientNames(files: Files, issuer: X509Certificate, role: Role): Promise<string[]> {
  const stems = [...files.keys()].filter((it) => it.endsWith(".crt")).map((it) => it.slice(0, -".crt".length));
  const found = await Promise.all(stems.map((it) => heldClient(files, issuer, it, role)));
  return stems.filter((it, at) => found[at] && isName(it)).sort();
}
