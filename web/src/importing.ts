// Takes in a TOML file or a mosquitto.conf, with the files that it names.
import { parse } from "smol-toml";
import { type Bytes, toBytes } from "./bytes";
import { type HeldFile, holdAll, plainFile } from "./files";
import { type Finding, finding, hasError } from "./findings";
import { attempt } from "./keys";
import { type Project, serverFiles } from "./project";
import { dropFolders, fileSettings } from "./settings";

// A text that is no TOML changes nothing, and the core says what is wrong with it.
export async function importToml(project: Project, name: string, content: Bytes): Promise<Finding[]> {
  const settings = attempt(() => parse(new TextDecoder("utf-8", { fatal: true }).decode(content)));
  if (!settings) {
    const { findings } = await project.core.check([plainFile(name.replace(/\.toml$/i, ".toml"), content)]);
    return [finding("error", "notImported", name), ...findings];
  }
  dropFolders(settings, project.sections);
  project.settings = settings;
  const named = fileSettings(settings, project.sections).map((it) => it.owner[it.name]);
  if (!named.includes(serverFiles.key)) project.source = "named";
  return [finding("good", "imported", name)];
}

async function importMosquitto(project: Project, file: HeldFile): Promise<Finding[]> {
  const others = [...project.files.values()].filter((it) => it !== file);
  const { findings, toml, made } = project.core.importMosquitto([file, ...others]);
  if (hasError(findings)) return [finding("error", "notImported", file.name), ...findings];
  for (const it of await holdAll(made, 0)) project.files.set(it.name, it);
  return [...(await importToml(project, file.name, toBytes(toml))), ...findings];
}

export class Importer {
  // A mosquitto.conf that failed, perhaps for want of a file. It is tried again when more come.
  private waiting?: HeldFile;

  constructor(private readonly project: Project) {}

  async add(given: File[]): Promise<Finding[]> {
    const { project } = this;
    const files = await holdAll(given, project.files.size);
    for (const it of files) project.files.set(it.name, it);
    if (files.some((it) => Object.values(serverFiles).includes(it.name))) project.source = "named";
    const find = (pattern: RegExp): HeldFile | undefined => files.find((it) => pattern.test(it.name));
    const toml = find(/\.toml$/i);
    const conf = find(/^mosquitto\.conf$/) ?? this.waiting ?? find(/\.conf$/);
    this.waiting = undefined;
    if (toml) {
      project.files.delete(toml.name);
      return importToml(project, toml.name, toml.content);
    }
    if (!conf) return [];
    const findings = await importMosquitto(project, conf);
    if (hasError(findings)) this.waiting = conf;
    return findings;
  }
}
