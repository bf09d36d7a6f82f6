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

// A CA that the user may trust for clients.
export interface Offer {
  certificate: X509Certificate;
  file: string;
  vouchesForServer: boolean;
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

const certificatesOf = (dropped: HeldFile[]): X509Certificate[] =>
  dropped.flatMap((it) => it.certificates).filter((it, at, all) => all.findIndex((other) => other.equal(it)) === at);

const fileNameOf = (dropped: HeldFile[], part: X509Certificate | Key): string =>
  dropped.find((it) => [...it.certificates, ...it.keys].includes(part))?.name ?? "";

// A CA might be a public one that issues to anyone, so the page trusts none until the user selects it.
export async function offersIn(dropped: HeldFile[]): Promise<Offer[]> {
  const certificates = certificatesOf(dropped);
  const keys = dropped.flatMap((it) => it.keys);
  const leaf = await likeliestLeaf(certificates, keys);
  // Follow issuers by name, to find cross-signers too. The loop also visits the names that it adds.
  const issuers = new Set(leaf && [leaf.issuer]);
  for (const name of issuers) {
    for (const it of certificates) if (it.subject === name) issuers.add(it.issuer);
  }
  return certificates
    .filter((it) => isAuthority(it) && it !== leaf)
    .map((it) => ({ certificate: it, file: fileNameOf(dropped, it), vouchesForServer: issuers.has(it.subject) }));
}

async function judgeAuthorities(offers: Offer[], chosen: Offer[]): Promise<Finding[]> {
  if (chosen.length === 0) return [finding("error", offers.length === 0 ? "noAuthority" : "chooseAuthority")];
  const pool = chosen.map((it) => it.certificate);
  return Promise.all(
    chosen.map(async ({ certificate, file }) => {
      const top = (await chainOf(certificate, pool)).at(-1) ?? certificate;
      return isSelfIssued(top)
        ? finding("good", "foundAuthority", nameOf(certificate), file)
        : finding("error", "needsRoot", nameOf(certificate), top.issuer);
    }),
  );
}

// `trusted` is false where no client logs in by certificate.
export async function sort(dropped: HeldFile[], trusted: X509Certificate[] | false): Promise<Sorted> {
  const certificates = certificatesOf(dropped);
  const keys = dropped.flatMap((it) => it.keys);
  const leaf = await likeliestLeaf(certificates, keys);
  const chain = leaf ? await chainOf(leaf, certificates) : [];
  const key = leaf && (await firstWith(keys, (it) => isKeyOf(it, leaf)));
  const offers = trusted ? await offersIn(dropped) : [];
  const chosen = offers.filter(({ certificate }) => trusted && trusted.some((it) => it.equal(certificate)));
  const fileOf = (part: X509Certificate | Key): string => fileNameOf(dropped, part);

  const findings: Finding[] = [];
  if (leaf) findings.push(finding("good", "foundCertificate", nameOf(leaf), fileOf(leaf)));
  else findings.push(finding("error", "noCertificate"));
  if (key) findings.push(finding("good", "foundKey", fileOf(key)));
  else if (keys.length === 0) findings.push(finding("error", "noKey"));
  else if (leaf) findings.push(finding("error", "wrongKey", keys.map(fileOf).join(", "), fileOf(leaf)));
  if (trusted) findings.push(...(await judgeAuthorities(offers, chosen)));
  for (const file of dropped) {
    const isUseless = file.certificates.length + file.keys.length === 0;
    const fault = file.faults.other ?? (key ? undefined : file.faults.key);
    if (fault ?? isUseless) findings.push(fault ?? finding("warning", "unrecognised", file.name));
  }
  const certificate = pemOfAll(chain.filter((it) => it === leaf || !isSelfIssued(it)));
  return { certificate, key: key?.pem ?? "", clientCa: pemOfAll(chosen.map((it) => it.certificate)), findings };
}
