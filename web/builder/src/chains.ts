// Who issued a certificate. This is for advice: the broker and its clients do the real verifying.
import {
  BasicConstraintsExtension,
  ExtendedKeyUsage,
  ExtendedKeyUsageExtension,
  type X509Certificate,
} from "@peculiar/x509";

export const isSelfIssued = (it: X509Certificate): boolean => it.subject === it.issuer;

// A root of version 1 has no extensions.
export const isAuthority = (it: X509Certificate): boolean =>
  it.getExtension(BasicConstraintsExtension)?.ca ?? (isSelfIssued(it) && it.extensions.length === 0);

export const isForServers = (it: X509Certificate): boolean =>
  it.getExtension(ExtendedKeyUsageExtension)?.usages.includes(ExtendedKeyUsage.serverAuth) ?? true;

export const nameOf = (it: X509Certificate): string => it.subjectName.getField("CN")[0] ?? it.subject;

export async function firstWith<Item>(items: Item[], holds: (it: Item) => Promise<boolean>): Promise<Item | undefined> {
  for (const item of items) {
    if (await holds(item)) return item;
  }
  return undefined;
}

export const isSignedBy = (it: X509Certificate, issuer: X509Certificate): Promise<boolean> =>
  it.verify({ publicKey: issuer, signatureOnly: true }).catch(() => false);

// The chain from the leaf up, as far as `pool` has issuers. If several match, the last to expire is used.
export async function chainOf(leaf: X509Certificate, pool: X509Certificate[]): Promise<X509Certificate[]> {
  const others = pool.filter((it) => !it.equal(leaf)).sort((a, b) => b.notAfter.getTime() - a.notAfter.getTime());
  const named = others.filter((it) => it.subject === leaf.issuer && isAuthority(it) && !isSelfIssued(leaf));
  const issuer = await firstWith(named, (it) => isSignedBy(leaf, it));
  return issuer ? [leaf, ...(await chainOf(issuer, others))] : [leaf];
}
