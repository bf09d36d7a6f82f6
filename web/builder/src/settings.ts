// A configuration as TOML's tables. The core validates it, so any value may be of any type here.
import type { Field, Section } from "./core";

export type Table = Record<string, unknown>;

export const isTable = (value: unknown): value is Table =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export function entriesOf(owner: Table, name: string): Table[] {
  const value = owner[name];
  return Array.isArray(value) ? value.filter(isTable) : [];
}

export function sectionOf(owner: Table, name: string): Table {
  const value = owner[name];
  return isTable(value) ? value : {};
}

// What is empty is left out, and so takes its default.
export function set(owner: Table, name: string, value: unknown): void {
  const isEmpty = value === "" || (typeof value === "object" && Object.keys(value ?? {}).length === 0);
  if (isEmpty) Reflect.deleteProperty(owner, name);
  else owner[name] = value;
}

export function setIn(settings: Table, section: string, name: string, value: unknown): void {
  const table = sectionOf(settings, section);
  set(table, name, value);
  set(settings, section, table);
}

export function textOf(value: unknown): string {
  return typeof value === "string" || typeof value === "number" || typeof value === "boolean" ? String(value) : "";
}

// A browser gives files without their directories, so only the last path component counts.
export const fileNameIn = (path: unknown): string => textOf(path).split(/[/\\]/).at(-1) ?? "";

// Dynamic security's file is only a path in the schema, since the daemon writes to it.
const namesFile = ({ kind, name }: Field): boolean => kind === "file" || name === "dynamic_security_file";

export function fileSettings(settings: Table, sections: Section[]): { owner: Table; name: string }[] {
  return sections.flatMap((section) => {
    const owners = section.repeats ? entriesOf(settings, section.name) : [sectionOf(settings, section.name)];
    const names = section.fields.filter(namesFile).map((it) => it.name);
    return owners.flatMap((owner) => names.filter((name) => name in owner).map((name) => ({ owner, name })));
  });
}

// Strips directories from file settings. Paths with the same file name are left for the core to refuse.
export function dropFolders(settings: Table, sections: Section[]): void {
  const named = fileSettings(settings, sections);
  const paths = [...new Set(named.map(({ owner, name }) => owner[name]))];
  for (const { owner, name } of named) {
    const fileName = fileNameIn(owner[name]);
    if (paths.filter((it) => fileNameIn(it) === fileName).length === 1) owner[name] = fileName;
  }
}

export const usesTls = (listener: Table): boolean => (listener.transport ?? "tls") === "tls";

export const loginOf = (listener: Table): string =>
  textOf(listener.login) || (usesTls(listener) ? "certificate" : "password");

export const mqttListeners = (settings: Table): Table[] =>
  entriesOf(settings, "listener").filter((it) => typeof it.port === "number" && it.protocol !== "http");
