// One setting of the schema as a control.
import type { Field } from "../core";
import { type Control, element, field, menu, onInput, privateText, textBox } from "../dom";
import { say } from "../messages";
import { isTable, textOf } from "../settings";

const linesIn = (text: string): string[] =>
  text
    .split("\n")
    .map((it) => it.trim())
    .filter(Boolean);

// A value of the wrong type stays a string, so that the core reports the error.
function valueOf({ kind }: Field, text: string): unknown {
  if (kind === "list") return linesIn(text);
  if (kind === "table") return Object.fromEntries(linesIn(text).map((it) => [...it.split(/\s*=\s*(.*)/, 2), ""]));
  if (kind === "number") return /^\s*\d{1,16}\s*$/.test(text) && Number.isSafeInteger(+text) ? +text : text.trim();
  return kind === "boolean" && text !== "" ? text === "true" : text;
}

function shown(value: unknown): string {
  if (Array.isArray(value)) return value.map(textOf).join("\n");
  return isTable(value)
    ? Object.entries(value)
        .map(([key, it]) => `${key} = ${textOf(it)}`)
        .join("\n")
    : textOf(value);
}

function controlFor(id: string, { kind, usual, choices }: Field, text: string, fileNames: string[]): Control {
  const placeholder = shown(usual);
  if (kind === "text") return textBox(id, text, { placeholder });
  if (kind === "number") return textBox(id, text, { placeholder, inputmode: "numeric" });
  if (kind === "list" || kind === "table")
    return element("textarea", { id, rows: 2, placeholder, ...privateText }, text);
  const values = new Set(["", ...(kind === "file" ? fileNames : (choices ?? ["true", "false"])), text]);
  return menu(
    id,
    [...values].map((it) => [it, it || (kind === "file" ? "—" : say("usual", placeholder))]),
    text,
  );
}

export function settingField(
  id: string,
  facts: Field,
  value: unknown,
  fileNames: string[],
  take: (value: unknown) => void,
): HTMLElement {
  const control = onInput(controlFor(id, facts, shown(value), fileNames), (text) => take(valueOf(facts, text)));
  const hints = [
    facts.kind === "number" && say("bounds", facts.min ?? 0, facts.max ?? 0),
    (facts.kind === "list" || facts.kind === "table") && say(`${facts.kind}Help`),
    facts.needsHost && say("daemonOnly"),
  ];
  const help = facts.help.split("`").map((it, at) => (at % 2 === 1 ? element("code", {}, it) : it));
  return field(
    element("code", {}, facts.name),
    control,
    element("span", { lang: "en", dir: "ltr" }, ...help),
    ` ${hints.filter(Boolean).join(" ")}`,
  );
}
