// What the user downloads: the ISO, the archives, and the commands that go with them.
import { zipSync } from "fflate";
import { asPem, isHost } from "./authority";
import { type Bytes, toBytes, toHex, toText } from "./bytes";
import { freeName, type HeldFile } from "./files";
import { type Project, type Verdict, wordsIn } from "./project";
import { loginOf, mqttListeners, type Table, textOf, usesTls } from "./settings";

export interface Download {
  name: string;
  content: Bytes;
}

export interface Image {
  iso: Download;
  fingerprint: string;
  // The configuration and all its files, with every key that the page made or was given.
  everything: Download;
  bundles: Download[];
}

function archive(name: string, entries: [string, Bytes | string][]): Download {
  const content = entries.map(([path, it]) => [path, typeof it === "string" ? toBytes(it) : it] as const);
  const unix = 3;
  return { name, content: zipSync(Object.fromEntries(content), { level: 0, os: unix, attrs: 0o100600 << 16 }) };
}

// The entries of the archive of keys. Names are unique even on a case-insensitive file system.
class Entries {
  readonly all: [string, Bytes | string][] = [];
  private readonly pemByName = new Map<string, string>();

  // The configuration's files keep their names.
  constructor(named: HeldFile[]) {
    for (const { name, pem, content } of named) {
      this.pemByName.set(name.toLowerCase(), pem);
      this.all.push([name, content]);
    }
  }

  add(name: string, pem: string, content: Bytes | string = pem): void {
    if (pem !== "" && this.pemByName.get(name.toLowerCase())?.includes(pem)) return;
    const free = freeName(name, (it) => this.pemByName.has(it.toLowerCase()));
    this.pemByName.set(free.toLowerCase(), pem);
    this.all.push([free, content]);
  }

  // Adds the files whose keys or certificates are not in the archive yet.
  addSpare(files: HeldFile[]): void {
    const known = new Set(this.pemByName.values());
    for (const { name, pem, content, labels } of files) {
      if (labels.length > 0 && (pem === "" || !known.has(pem))) this.add(name, pem || toText(content), content);
    }
  }
}

export async function buildImage(
  project: Project,
  { files, fingerprint }: Required<Verdict>,
  template: Bytes,
): Promise<Image> {
  const iso = { name: `${project.imageName}.iso`, content: project.core.pack(fingerprint, template, files) };
  const entries = new Entries(files);
  const bundles: Download[] = [];
  const issuer = project.issuer();
  if (issuer) {
    const root = asPem(await issuer.root());
    entries.add("ca.crt", root.certificate);
    entries.add("ca.key", root.key);
    for (const { name, role } of project.clients()) {
      const { certificate, key } = await project.credentialOf(issuer, name, role);
      const own: [string, string][] = [
        [`${name}.crt`, certificate],
        [`${name}.key`, key],
      ];
      bundles.push(archive(`${name}.zip`, [["ca.crt", root.certificate], ...own]));
      for (const [path, pem] of own) entries.add(path, pem);
    }
  }
  const given = [...project.files.values(), ...(project.source === "dropped" ? project.dropped : [])];
  entries.addSpare(given.filter((it) => !files.includes(it)));
  return {
    iso,
    fingerprint: toHex(fingerprint),
    everything: archive(`${project.imageName}-keys.zip`, entries.all),
    bundles,
  };
}

function clientLines(project: Project, listener: Table): string[] {
  const host = wordsIn(project.hosts).find((it) => isHost(it) && !it.startsWith("*")) ?? "localhost";
  const broker = `-h ${host} -p ${textOf(listener.port)}${usesTls(listener) ? " --cafile ca.crt" : ""}`;
  const login = loginOf(listener);
  if (login !== "certificate") {
    const account = { password: " -u NAME -P PASSWORD", jwt: " -u NAME -P TOKEN" }[login] ?? "";
    return [`mosquitto_pub ${broker}${account} -t devices/NAME/temperature -m 21.5`];
  }
  const [device, service] = ["device", "service"].map(
    (role) => project.clients().find((it) => it.role === role)?.name ?? role.toUpperCase(),
  ) as [string, string];
  const as = (name: string): string => `${broker} --cert ${name}.crt --key ${name}.key`;
  return [
    `mosquitto_sub ${as(service)} -v -t 'devices/#'`,
    `mosquitto_pub ${as(device)} -r -t devices/${device}/temperature -m 21.5`,
  ];
}

export function connectCommands(project: Project): string[] {
  return mqttListeners(project.settings)
    .filter((it) => it.protocol !== "websocket")
    .flatMap((it) => clientLines(project, it));
}

export function qemuCommand(project: Project): string {
  const forwards = mqttListeners(project.settings).map(
    ({ port }) => `,hostfwd=tcp:127.0.0.1:${textOf(port)}-:${textOf(port)}`,
  );
  return (
    `qemu-system-x86_64 -cpu max -m 256 -nographic -cdrom ${project.imageName}.iso -device virtio-rng-pci ` +
    `-nic user,model=virtio-net-pci,restrict=on${forwards.join("")}`
  );
}
