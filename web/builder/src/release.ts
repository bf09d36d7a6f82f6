// Fetches the ISO template, and verifies the release's signature and the template's digest.
import { type Bytes, fromHex, sha256, toHex, toText } from "./bytes";
import { type Finding, findingOf, Refusal } from "./findings";

const bytesMax = 256 << 20;

async function fetchFile(name: string, onProgress?: (share: number) => void): Promise<Bytes> {
  const parts: Bytes[] = [];
  try {
    const response = await fetch(`release/${name}`, { cache: "no-cache" });
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    const reader = response.body.getReader();
    let bytes = 0;
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      bytes += part.value.length;
      if (bytes > bytesMax) throw new Error("> 256 MiB");
      parts.push(part.value);
      onProgress?.(bytes / Number(response.headers.get("Content-Length")));
    }
  } catch (error) {
    throw new Refusal("notFetched", name, error instanceof Error ? error.message : "");
  }
  return new Uint8Array(await new Blob(parts).arrayBuffer());
}

async function isSigned(sums: Bytes, signature: Bytes, signer: string): Promise<boolean> {
  if (!/^[0-9a-f]{64}$/i.test(signer)) throw new Refusal("noSigner");
  const key = await crypto.subtle.importKey("raw", fromHex(signer), "Ed25519", false, ["verify"]).catch(() => {
    throw new Refusal("oldBrowser");
  });
  return crypto.subtle.verify("Ed25519", key, signature, sums);
}

export class Release {
  readonly signer = document.querySelector<HTMLMetaElement>("meta[name=ternmq-signer]")?.content ?? "";
  // From 0 to 1, and not finite if the server sends no Content-Length.
  share = 0;
  template?: Bytes;
  failure?: Finding;
  onChange?: () => void;

  constructor(readonly version: string) {}

  async fetch(): Promise<void> {
    this.failure = undefined;
    this.advance(0);
    try {
      this.template = await this.fetchVerified();
    } catch (error) {
      this.failure = findingOf(error);
    }
    this.advance(1);
  }

  private advance(share: number): void {
    this.share = share;
    this.onChange?.();
  }

  // The name has the core's version, so another release, though signed, cannot be passed off as this one.
  private async fetchVerified(): Promise<Bytes> {
    const name = `ternmq-${this.version}-template.iso`;
    const [sums, signature] = await Promise.all([fetchFile("SHA256SUMS"), fetchFile("SHA256SUMS.sig")]);
    if (!(await isSigned(sums, signature, this.signer))) throw new Refusal("badSignature");
    const listed = toText(sums)
      .split("\n")
      .find((line) => line.slice(66) === name);
    if (listed === undefined) throw new Refusal("notListed", name);
    const template = await fetchFile(name, (share) => this.advance(share));
    if (toHex(await sha256(template)) !== listed.slice(0, 64)) throw new Refusal("badDigest", name);
    return template;
  }
}
