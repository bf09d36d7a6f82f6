// The checks of certificates and keys that ternmq-ctl leaves to OpenSSL, so that the image does not halt at boot.
import type { X509Certificate } from "@peculiar/x509";
import { chainOf, isForServers, isSelfIssued, nameOf } from "./chains";
import type { HeldFile } from "./files";
import { type Finding, finding } from "./findings";
import { isKeyOf } from "./keys";
import { entriesOf, fileNameIn, sectionOf, type Table } from "./settings";

const developmentAuthority = "ternmq development CA";
const labelsOfSettings = {
  certificate: "CERTIFICATE",
  client_ca: "CERTIFICATE",
  ca: "CERTIFICATE",
  nts_ca: "CERTIFICATE",
  key: "PRIVATE KEY",
  crl: "X509 CRL",
  jwt_keys: "PUBLIC KEY",
};

function checkContent(file: HeldFile, label: string): Finding[] {
  const fault = file.faults[label === "PRIVATE KEY" ? "key" : "other"];
  if (fault) return [fault];
  if (!file.labels.some((it) => it.endsWith(label))) return [finding("error", "lacks", file.name, label)];
  const isForDevelopment = file.certificates.some((it) => it.issuerName.getField("CN").includes(developmentAuthority));
  return isForDevelopment ? [finding("error", "development")] : [];
}

function checkDates(certificate: X509Certificate): Finding[] {
  const day = (date: Date): string => date.toISOString().slice(0, 10);
  const { notBefore, notAfter } = certificate;
  if (notAfter < new Date()) return [finding("warning", "expired", nameOf(certificate), day(notAfter))];
  return notBefore > new Date() ? [finding("warning", "early", nameOf(certificate), day(notBefore))] : [];
}

async function checkPair(file: HeldFile, keyFile: HeldFile, known: X509Certificate[]): Promise<Finding[]> {
  const [[leaf], [key]] = [file.certificates, keyFile.keys];
  if (!leaf || !key) return [];
  if (!(await isKeyOf(key, leaf))) return [finding("error", "wrongKey", keyFile.name, file.name)];
  const chain = await chainOf(leaf, known);
  const top = chain.at(-1) ?? leaf;
  // Clients may have a public root, so only the leaf's issuer must be here. An issuer with a matching name must verify.
  const isBroken = !isSelfIssued(top) && (top === leaf || known.some((it) => it.subject === top.issuer));
  return [
    ...(key.isWeak ? [finding("error", "weakKey", keyFile.name)] : []),
    ...(isBroken ? [finding("warning", "brokenChain", nameOf(top), top.issuer)] : []),
    ...chain.flatMap(checkDates),
  ];
}

export async function inspect(settings: Table, files: HeldFile[], dropped: HeldFile[]): Promise<Finding[]> {
  const findings: Finding[] = [];
  const known = [...files, ...dropped].flatMap((it) => it.certificates);
  const listeners = entriesOf(settings, "listener");
  for (const owner of [...listeners, ...entriesOf(settings, "bridge"), sectionOf(settings, "time")]) {
    const fileOf = (setting: string): HeldFile | undefined =>
      files.find((it) => it.name === fileNameIn(owner[setting]));
    for (const [setting, label] of Object.entries(labelsOfSettings)) {
      const file = fileOf(setting);
      if (file) findings.push(...checkContent(file, label));
    }
    const [certificate, key, authorities] = ["certificate", "key", "client_ca"].map(fileOf);
    if (certificate && key) findings.push(...(await checkPair(certificate, key, known)));
    if (listeners.includes(owner) && certificate?.certificates[0] && !isForServers(certificate.certificates[0])) {
      findings.push(finding("warning", "notForServers", certificate.name));
    }
    // A bundle may contain expired CAs, so warn only if none is valid.
    const outdated = (authorities?.certificates ?? []).map(checkDates);
    if (outdated.every((it) => it.length > 0)) findings.push(...outdated.flat());
    if (owner.tls12_ciphers ?? owner.tls13_ciphers) findings.push(finding("warning", "ciphers"));
  }
  return [...new Map(findings.map((it) => [it.text(), it])).values()];
}
