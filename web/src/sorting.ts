// Makes the server's three files out of whatever was dropped.
import { SubjectAlternativeNameExtension, type X509Certificate } from "@peculiar/x509";
import { chainOf, firstWith, isAuthority, isForServers, isSelfIssued, nameOf } from "./chains";
import { type HeldFile, pemOfAll } from "./files";
import { type Finding, finding } from "./findings";
import { isKeyOf, type Key } from "./keys";

export interface Sorted {
  certificate: string;
  key: string;
  clientCa: string;
  findings: Finding[];
}

// A whole folder may be dropped, with its clients' certificates and last year's in it.
async function likeliestLeaf(certificates: X509Certificate[], keys: Key[]): Promise<X509Certificate | undefined> {
  const ranked = await Promise.all(
    certificates.map(async (it) => {
      const hasKey = (await firstWith(keys, (key) => isKeyOf(key, it))) !== undefined;
      const hasHosts = it.getExtension(SubjectAlternativeNameExtension) !== null;
      const merits = [!isAuthority(it), isForServers(it), hasKey, hasHosts];
      // openssl req -x509 marks a self-signed server certificate as a CA's.
      return { it, fits: !isAuthority(it) || (hasKey && hasHosts), rank: parseInt(merits.map(Number).join(""), 2) };
    }),
  );
  return ranked
    .filter(({ fits }) => fits)
    .sort((a, b) => b.rank - a.rank || b.it.notAfter.getTime() - a.it.notAfter.getTime())[0]?.it;
}

export async function sort(dropped: HeldFile[], needsClientCa: boolean): Promise<Sorted> {
  const certificates = dropped
    .flatMap((it) => it.certificates)
    .filter((it, at, all) => all.findIndex((other) => other.equal(it)) === at);
  const keys = dropped.flatMap((it) => it.keys);
  const leaf = await likeliestLeaf(certificates, keys);
  const chain = leaf ? await chainOf(leaf, certificates) : [];
  const key = leaf && (await firstWith(keys, (it) => isKeyOf(it, leaf)));
  // Where the server's certificate is from a public CA, that CA must not let clients in.
  const apart = certificates.filter((it) => isAuthority(it) && !chain.includes(it));
  const authorities = apart.length > 0 ? apart : chain.slice(1).filter(isSelfIssued);
  const fileOf = (part: X509Certificate | Key): string =>
    dropped.find((it) => [...it.certificates, ...it.keys].includes(part))?.name ?? "";

  const findings: Finding[] = [];
  if (leaf) findings.push(finding("good", "foundCertificate", nameOf(leaf), fileOf(leaf)));
  else findings.push(finding("error", "noCertificate"));
  if (key) findings.push(finding("good", "foundKey", fileOf(key)));
  else if (keys.length === 0) findings.push(finding("error", "noKey"));
  else if (leaf) findings.push(finding("error", "wrongKey", keys.map(fileOf).join(", "), fileOf(leaf)));
  if (needsClientCa && authorities.length === 0) findings.push(finding("error", "noAuthority"));
  if (needsClientCa)
    findings.push(...authorities.map((it) => finding("good", "foundAuthority", nameOf(it), fileOf(it))));
  for (const file of dropped) {
    const isUseless = file.certificates.length + file.keys.length === 0;
    const fault = file.faults.other ?? (key ? undefined : file.faults.key);
    if (fault ?? isUseless) findings.push(fault ?? finding("warning", "unrecognised", file.name));
  }
  const certificate = pemOfAll(chain.filter((it) => it === leaf || !isSelfIssued(it)));
  return { certificate, key: key?.pem ?? "", clientCa: pemOfAll(authorities), findings };
}
