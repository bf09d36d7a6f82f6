// Takes in files, and a TOML file or a mosquitto.conf among them. No file replaces another unless the user says so.
import { parse } from "smol-toml";
import { type Bytes, toBytes } from "./bytes";
import { type HeldFile, holdAll, plainFile } from "./files";
import { type Finding, finding, hasError } from "./findings";
import { attempt } from "./keys";
import { type Project, serverFiles } from "./project";
import { dropFolders } from "./settings";

// Enough for the certificates and keys of a thousand clients.
const filesMax = 2500;

// Invalid TOML leaves the project unchanged, and the core supplies the error message.
export async function importToml(project: Project, name: string, content: Bytes): Promise<Finding[]> {
  const settings = attempt(() => parse(new TextDecoder("utf-8", { fatal: true }).decode(content)));
  if (!settings) {
    const { findings } = await project.core.check([plainFile(name.replace(/\.toml$/i, ".toml"), content)]);
    return [finding("error", "notImported", name), ...findings];
  }
  dropFolders(settings, project.sections);
  project.settings = settings;
  if (!project.namedFiles().includes(serverFiles.key)) project.source = "named";
  return [finding("good", "imported", name)];
}

// Maps an original file name to the name under which the first such file is stored.
type Meanings = Map<string, string>;

export class Importer {
  // A mosquitto.conf that failed, perhaps because a file was missing. It is retried when more are added.
  private waiting?: { conf: HeldFile; meanings: Meanings };

  constructor(private readonly project: Project) {}

  async add(given: File[]): Promise<Finding[]> {
    const { project } = this;
    const files = await holdAll(given, project.files.size, filesMax);
    const find = (pattern: RegExp): HeldFile | undefined => files.find((it) => pattern.test(it.name));
    const toml = find(/\.toml$/i);
    const conf = toml ? undefined : (find(/^mosquitto\.conf$/) ?? this.waiting?.conf ?? find(/\.conf$/));
    const meanings: Meanings = (conf && this.waiting?.meanings) ?? new Map<string, string>();
    const renamed: [name: string, heldAs: string][] = [];
    // Other .conf files are stored too, since a later mosquitto.conf may include them.
    for (const file of files.filter((it) => it !== toml && it.name !== "mosquitto.conf")) {
      const heldAs = project.addFile(file);
      if (!meanings.has(file.name)) meanings.set(file.name, heldAs);
      if (heldAs !== file.name) renamed.push([file.name, heldAs]);
    }
    this.waiting = conf && { conf, meanings };
    const findings = toml ? await this.takeToml(toml.name, toml.content, meanings) : await this.tryWaiting();
    await project.adoptAuthority();
    const keptApart = renamed.filter(([name, heldAs]) => project.files.get(heldAs)?.givenAs === name);
    return [...findings, ...keptApart.flatMap(([name, heldAs]) => this.offerToReplace(name, heldAs))];
  }

  private offerToReplace(name: string, heldAs: string): Finding[] {
    const { project } = this;
    const target = this.waiting?.meanings.get(name) ?? name;
    if (target === heldAs) return [];
    const [old, file] = [project.files.get(target), project.files.get(heldAs)];
    const said = finding("warning", "keptApart", name, heldAs);
    if (!old || !file) return [said];
    const run = async (): Promise<Finding[]> => {
      if (!project.namedFiles().includes(heldAs)) project.files.delete(heldAs);
      project.files.set(target, { ...file, name: target, givenAs: old.givenAs });
      const findings = await this.tryWaiting();
      await project.adoptAuthority();
      return [finding("good", "replaced", name), ...findings];
    };
    return [{ ...said, action: { id: `replace-${heldAs}`, label: finding("good", "replace", name).text, run } }];
  }

  // Adds earlier files that were renamed only to avoid the page's own file names, unless a setting uses them.
  private withEarlier(meanings: Meanings): Meanings {
    const { files } = this.project;
    const named = this.project.namedFiles();
    const earlier = [...files.values()].flatMap(({ name, givenAs }) =>
      givenAs !== undefined && !files.has(givenAs) && !named.includes(name) ? [[givenAs, name] as const] : [],
    );
    return new Map([...earlier.reverse(), ...meanings]);
  }

  private renamedFor(meanings: Meanings): HeldFile[] {
    return [...meanings].flatMap(([name, heldAs]) => {
      const file = this.project.files.get(heldAs);
      return file && heldAs !== name ? [{ ...file, name, givenAs: undefined }] : [];
    });
  }

  private async tryWaiting(): Promise<Finding[]> {
    const { project, waiting } = this;
    if (!waiting) return [];
    const { conf, meanings } = waiting;
    const held = [...project.files.values(), ...this.renamedFor(this.withEarlier(meanings)), conf];
    const others = [...new Map(held.map((it) => [it.name, it])).values()].filter((it) => it !== conf);
    const { findings, toml, made } = project.core.importMosquitto([conf, ...others]);
    if (hasError(findings)) return [finding("error", "notImported", conf.name), ...findings];
    this.waiting = undefined;
    for (const it of await holdAll(made, 0, filesMax)) meanings.set(it.name, project.addFile(it));
    return [...(await this.takeToml(conf.name, toBytes(toml), meanings)), ...findings];
  }

  // A configuration refers to the files imported with it, so they get their original names, and others are renamed.
  private async takeToml(name: string, content: Bytes, ownMeanings: Meanings): Promise<Finding[]> {
    const { project } = this;
    const meanings = this.withEarlier(ownMeanings);
    const findings = await importToml(project, name, content);
    if (hasError(findings)) return findings;
    project.source = "named";
    const files = this.renamedFor(meanings);
    for (const [given, heldAs] of meanings) if (given !== heldAs) project.files.delete(heldAs);
    const displaced = files.flatMap((it) => project.files.get(it.name) ?? []);
    for (const it of files) project.files.set(it.name, it);
    return [...findings, ...displaced.map((it) => finding("warning", "movedAside", it.name, project.keepApart(it)))];
  }
}
