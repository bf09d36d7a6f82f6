// Password logins for the simple view. Only a password's hash is kept.
import { toText } from "./bytes";
import { hold } from "./files";
import { Refusal } from "./findings";
import { type Project, serverFiles } from "./project";
import { entriesOf, fileNameIn, set, type Table } from "./settings";

const usualFile = "passwords";
const usualPort = 8884;

const listenerOf = (project: Project): Table | undefined =>
  entriesOf(project.settings, "listener").find((it) => "password_file" in it);
const fileOf = (project: Project): string => fileNameIn(listenerOf(project)?.password_file ?? usualFile);
const nameIn = (line: string): string => line.replace(/:.*/s, "").trim();

function linesOf(project: Project): string[] {
  return toText(project.files.get(fileOf(project))?.content)
    .split(/[\r\n]+/)
    .filter(Boolean);
}

async function write(project: Project, lines: string[]): Promise<void> {
  project.files.set(fileOf(project), await hold(fileOf(project), lines.map((it) => `${it}\n`).join("")));
}

export function accountNames(project: Project): string[] {
  return linesOf(project)
    .map(nameIn)
    .filter((it) => it !== "" && !it.startsWith("#"));
}

export async function setAccount(project: Project, name: string, password: string): Promise<void> {
  if (!/^[^#:\p{Cc}][^:\p{Cc}]*$/u.test(name) || password === "") throw new Refusal("badAccount");
  const line = `${name}:${await project.core.hashPassword(password)}`;
  if (!listenerOf(project)) {
    const listeners = entriesOf(project.settings, "listener");
    const { certificate, key } = listeners.find((it) => "key" in it) ?? serverFiles;
    let port = usualPort;
    while (listeners.some((it) => it.port === port)) ++port;
    project.settings.listener = [...listeners, { port, certificate, key, login: "password", password_file: usualFile }];
  }
  await write(project, [...linesOf(project).filter((it) => nameIn(it) !== name), line]);
}

// Removing the last account also removes the listener that the first account added.
export async function removeAccount(project: Project, name: string): Promise<void> {
  await write(
    project,
    linesOf(project).filter((it) => nameIn(it) !== name),
  );
  if (accountNames(project).length === 0 && fileOf(project) === usualFile) {
    set(
      project.settings,
      "listener",
      entriesOf(project.settings, "listener").filter((it) => it !== listenerOf(project)),
    );
  }
}
