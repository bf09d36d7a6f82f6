// The one state that every view edits. It lives in the tab's memory and nowhere else.
import { stringify } from "smol-toml";
import type { X509Certificate } from "@peculiar/x509";
import { authoritiesInUse, authorityWithKey, heldClient, heldClientNames, hostsIn } from "./adoption";
import { asPem, Authority, type Credential, isHost, isName, type Role } from "./authority";
import { type Bytes, toBytes } from "./bytes";
import { nameOf } from "./chains";
import type { Core, Section } from "./core";
import { freeName, hasSameContent, type HeldFile, hold, plainFile } from "./files";
import { type Finding, finding, hasError } from "./findings";
import { inspect } from "./inspection";
import { entriesOf, fileNameIn, fileSettings, loginOf, type Table, usesTls } from "./settings";
import { sort } from "./sorting";

export interface Verdict {
  findings: Finding[];
  // The configuration first, then what it names.
  files: HeldFile[];
  // Only if there is no error.
  fingerprint?: Bytes;
}

export const serverFiles = { certificate: "server.crt", key: "server.key", client_ca: "ca.crt" };
const roles = ["device", "service"] as const;
const namesMax = 1000;

export const wordsIn = (text: string): string[] => text.split(/[\s,;、，،]+/).filter(Boolean);

export class Project {
  settings: Table = { listener: [{ port: 8883, ...serverFiles }] };
  readonly files = new Map<string, HeldFile>();
  // Where the server's files come from: the page's CA, the drop field, or files that the settings name.
  source: "made" | "dropped" | "named" = "made";
  dropped: HeldFile[] = [];
  // The dropped CAs that the user trusts for client certificates.
  trusted: X509Certificate[] = [];
  hosts = "";
  clientNames: Record<Role, string> = { device: "sensor-1", service: "dashboard" };
  imageName = "ternmq";
  private readonly newAuthority = new Authority();
  // The CAs that the clients of an imported configuration depend on, and the one of them whose key is here.
  private formerAuthorities: X509Certificate[] = [];
  private importedAuthority?: Authority;

  constructor(
    readonly core: Core,
    readonly sections: Section[],
  ) {}

  toml(): string {
    return stringify(this.settings);
  }

  // The CA that makes certificates, if the page makes any.
  issuer(): Authority | undefined {
    if (this.source === "dropped") return undefined;
    return this.importedAuthority ?? (this.source === "made" ? this.newAuthority : undefined);
  }

  clients(): { name: string; role: Role }[] {
    return this.issuer()
      ? roles.flatMap((role) => wordsIn(this.clientNames[role]).map((name) => ({ name, role })))
      : [];
  }

  // A client keeps the certificate that it has.
  async credentialOf(issuer: Authority, name: string, role: Role): Promise<Credential> {
    const held = await heldClient(this.files, (await issuer.root()).certificate, name, role);
    return held ?? asPem(await issuer.client(name, role));
  }

  // After files or settings came in.
  async adoptAuthority(): Promise<void> {
    if (this.source === "named") this.formerAuthorities = authoritiesInUse(this.settings, this.files);
    const known = this.importedAuthority?.given?.certificate;
    if (known && this.formerAuthorities.some((it) => it.equal(known))) return;
    this.importedAuthority = await authorityWithKey(this.formerAuthorities, this.files);
    const root = this.importedAuthority?.given?.certificate;
    if (!root) return;
    this.hosts ||= hostsIn(this.settings, this.files).join(", ");
    for (const role of roles) {
      const typed = this.source === "made" ? wordsIn(this.clientNames[role]) : [];
      this.clientNames[role] = [...new Set([...(await heldClientNames(this.files, root, role)), ...typed])].join(", ");
    }
  }

  namedFiles(): string[] {
    return fileSettings(this.settings, this.sections).map(({ owner, name }) => fileNameIn(owner[name]));
  }

  needsClientCa(): boolean {
    return entriesOf(this.settings, "listener").some((it) => it.client_ca === serverFiles.client_ca);
  }

  // Returns the name under which the file is stored, which differs if its own name is taken.
  addFile(file: HeldFile): string {
    const twin = [...this.files.values()].find(
      (it) => (it.givenAs ?? it.name) === file.name && hasSameContent(it, file),
    );
    if (twin) return twin.name;
    if (this.isTaken(file.name)) return this.keepApart({ ...file, givenAs: file.name });
    this.files.set(file.name, file);
    return file.name;
  }

  // Stores the file under a new name that no file or setting uses.
  keepApart(file: HeldFile): string {
    const named = this.namedFiles();
    const name = freeName(file.name, (it) => it === file.name || this.isTaken(it) || named.includes(it));
    this.files.set(name, { ...file, name });
    return name;
  }

  useSource(source: "made" | "dropped"): void {
    this.source = source;
    // Rename clashing files, so that the page's ca.crt does not replace a bridge's.
    for (const file of Object.values(serverFiles).flatMap((it) => this.files.get(it) ?? [])) {
      const heldAs = this.keepApart(file);
      this.files.delete(file.name);
      for (const { owner, name } of fileSettings(this.settings, this.sections)) {
        if (fileNameIn(owner[name]) === file.name) owner[name] = heldAs;
      }
    }
    for (const listener of entriesOf(this.settings, "listener").filter(usesTls)) {
      const { client_ca, ...pair } = serverFiles;
      Object.assign(listener, pair, loginOf(listener) === "certificate" && { client_ca });
    }
  }

  hostFaults(): Finding[] {
    const hosts = wordsIn(this.hosts);
    if (hosts.length === 0) return [finding("error", "noHost")];
    return hosts.filter((it) => !isHost(it)).map((it) => finding("error", "badHost", it));
  }

  async check(): Promise<Verdict> {
    const { findings, provided } = await this.provide();
    if (hasError(findings)) return { findings, files: [] };
    const held = [...new Set(this.namedFiles())].flatMap(
      (name) => provided.find((it) => it.name === name) ?? this.files.get(name) ?? [],
    );
    const files = [plainFile("ternmq.toml", toBytes(this.toml())), ...held];
    findings.push(...(await inspect(this.settings, held, this.source === "dropped" ? this.dropped : [])));
    if (hasError(findings)) return { findings, files };
    const checked = await this.core.check(files);
    findings.push(...checked.findings);
    return { findings, files, fingerprint: hasError(findings) ? undefined : checked.fingerprint };
  }

  // Findings about whether an imported configuration's CA is reused or replaced.
  authorityNotes(): Finding[] {
    const given = this.issuer()?.given?.certificate;
    const lost = this.source === "made" ? this.formerAuthorities.filter((it) => !given?.equal(it)) : [];
    return [
      ...(given ? [finding("good", "importedAuthority", nameOf(given))] : []),
      ...[...new Set(lost.map(nameOf))].map((it) => finding("warning", "lostAuthority", it)),
    ];
  }

  private isTaken(name: string): boolean {
    return this.files.has(name) || (this.source !== "named" && Object.values(serverFiles).includes(name));
  }

  private nameFaults(): Finding[] {
    const names = this.clients().map((it) => it.name);
    if (names.length > namesMax) return [finding("error", "tooManyNames", namesMax)];
    // Some file systems are case-insensitive.
    const stems = ["ca", "server", ...names.map((it) => it.toLowerCase())];
    return names.flatMap((name, at) => {
      if (!isName(name)) return [finding("error", "badName", name)];
      return stems.indexOf(name.toLowerCase()) < at + 2 ? [finding("error", "takenName", name)] : [];
    });
  }

  private async provide(): Promise<{ findings: Finding[]; provided: HeldFile[] }> {
    const holdThree = async (certificate: string, key: string, clientCa: string): Promise<HeldFile[]> =>
      Promise.all([
        hold(serverFiles.certificate, certificate),
        hold(serverFiles.key, key),
        hold(serverFiles.client_ca, clientCa),
      ]);
    if (this.source === "dropped") {
      const { certificate, key, clientCa, findings } = await sort(this.dropped, this.needsClientCa() && this.trusted);
      return { findings, provided: await holdThree(certificate, key, clientCa) };
    }
    const issuer = this.issuer();
    if (this.source === "named" || !issuer) return { findings: this.nameFaults(), provided: [] };
    const given = wordsIn(this.hosts);
    const findings = [
      ...(given.length > 0 ? this.hostFaults() : [finding("warning", "onlyLocal")]),
      ...this.nameFaults(),
      ...this.authorityNotes(),
    ];
    if (hasError(findings)) return { findings, provided: [] };
    // With localhost, the image can be tried in QEMU.
    const server = asPem(await issuer.server([...new Set([...given, "localhost"])]));
    return {
      findings,
      provided: await holdThree(server.certificate, server.key, asPem(await issuer.root()).certificate),
    };
  }
}
