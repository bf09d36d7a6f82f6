// What the user takes away: the ISO, the archives, and the commands that go with them.
import { zipSync } from "fflate";
import { isHost } from "./authority";
import { type Bytes, toBytes, toHex } from "./bytes";
import { type Project, type Verdict, wordsIn } from "./project";
import { loginOf, mqttListeners, type Table, textOf, usesTls } from "./settings";

export interface Download {
  name: string;
  content: Bytes;
}

export interface Image {
  iso: Download;
  fingerprint: string;
  // The configuration and all its files, with the CA's key if the page made one.
  everything: Download;
  bundles: Download[];
}

function archive(name: string, entries: [string, Bytes | string][]): Download {
  const content = entries.map(([path, it]) => [path, typeof it === "string" ? toBytes(it) : it] as const);
  const unix = 3;
  return { name, content: zipSync(Object.fromEntries(content), { level: 0, os: unix, attrs: 0o100600 << 16 }) };
}

export async function buildImage(
  project: Project,
  { files, fingerprint }: Required<Verdict>,
  template: Bytes,
): Promise<Image> {
  const iso = { name: `${project.imageName}.iso`, content: project.core.pack(fingerprint, template, files) };
  const entries = files.map((it): [string, Bytes | string] => [it.name, it.content]);
  const bundles: Download[] = [];
  if (project.source === "made") {
    const root = await project.authority.root();
    entries.push(["ca.crt", root.certificate], ["ca.key", root.key]);
    for (const { name, role } of project.clients()) {
      const { certificate, key } = await project.authority.client(name, role);
      const own: [string, string][] = [
        [`${name}.crt`, certificate],
        [`${name}.key`, key],
      ];
      bundles.push(archive(`${name}.zip`, [["ca.crt", root.certificate], ...own]));
      entries.push(...own);
    }
  }
  return {
    iso,
    fingerprint: toHex(fingerprint),
    everything: archive(`${project.imageName}-keys.zip`, entries),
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
