// The one state that every view edits. It lives in the tab's memory and nowhere else.
import { stringify } from "smol-toml";
import { Authority, isHost, isName, type Role } from "./authority";
import { type Bytes, toBytes } from "./bytes";
import type { Core, Section } from "./core";
import { type HeldFile, hold, plainFile } from "./files";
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
const namesMax = 1000;

export const wordsIn = (text: string): string[] => text.split(/[\s,;、，،]+/).filter(Boolean);

export class Project {
  settings: Table = { listener: [{ port: 8883, ...serverFiles }] };
  readonly files = new Map<string, HeldFile>();
  // Where the server's files come from: the page's CA, the drop field, or files that the settings name.
  source: "made" | "dropped" | "named" = "made";
  dropped: HeldFile[] = [];
  hosts = "";
  clientNames: Record<Role, string> = { device: "sensor-1", service: "dashboard" };
  imageName = "ternmq";
  readonly authority = new Authority();

  constructor(
    readonly core: Core,
    readonly sections: Section[],
  ) {}

  toml(): string {
    return stringify(this.settings);
  }

  clients(): { name: string; role: Role }[] {
    const roles = this.source === "made" ? (["device", "service"] as const) : [];
    return roles.flatMap((role) => wordsIn(this.clientNames[role]).map((name) => ({ name, role })));
  }

  useSource(source: "made" | "dropped"): void {
    this.source = source;
    // A bridge's own ca.crt must not become the page's.
    const others = fileSettings(
      this.settings,
      this.sections.filter((it) => it.name !== "listener"),
    );
    for (const { owner, name } of others) {
      const file = this.files.get(fileNameIn(owner[name]));
      if (file && Object.values(serverFiles).includes(file.name)) {
        const renamed = { ...file, name: `own-${file.name}` };
        this.files.set(renamed.name, renamed);
        owner[name] = renamed.name;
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
    const named = fileSettings(this.settings, this.sections).map(({ owner, name }) => fileNameIn(owner[name]));
    const held = [...new Set(named)].flatMap(
      (name) => provided.find((it) => it.name === name) ?? this.files.get(name) ?? [],
    );
    const files = [plainFile("ternmq.toml", toBytes(this.toml())), ...held];
    findings.push(...(await inspect(this.settings, held, this.source === "dropped" ? this.dropped : [])));
    if (hasError(findings)) return { findings, files };
    const checked = await this.core.check(files);
    findings.push(...checked.findings);
    return { findings, files, fingerprint: hasError(findings) ? undefined : checked.fingerprint };
  }

  private nameFaults(): Finding[] {
    const names = this.clients().map((it) => it.name);
    if (names.length > namesMax) return [finding("error", "tooManyNames", namesMax)];
    // Some file systems do not tell capitals apart.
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
      const needsClientCa = entriesOf(this.settings, "listener").some((it) => it.client_ca === serverFiles.client_ca);
      const { certificate, key, clientCa, findings } = await sort(this.dropped, needsClientCa);
      return { findings, provided: await holdThree(certificate, key, clientCa) };
    }
    if (this.source === "named") return { findings: [], provided: [] };
    const given = wordsIn(this.hosts);
    const findings = [
      ...(given.length > 0 ? this.hostFaults() : [finding("warning", "onlyLocal")]),
      ...this.nameFaults(),
    ];
    if (hasError(findings)) return { findings, provided: [] };
    // With localhost, the image can be tried in QEMU.
    const server = await this.authority.server([...new Set([...given, "localhost"])]);
    return {
      findings,
      provided: await holdThree(server.certificate, server.key, (await this.authority.root()).certificate),
    };
  }
}
