// The page's only way to make elements. A string always becomes text, never markup.

type Child = Node | string | false | undefined;
type Attributes = Record<string, string | number | boolean | undefined>;
export type Control = HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) made.setAttribute(name, value === true ? "" : String(value));
  }
  fill(made, ...children);
  return made;
}

export function fill(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...children.filter((it) => it !== false && it !== undefined));
}

export function button(id: string, label: string, act: () => unknown, isPrimary = false): HTMLButtonElement {
  const made = element("button", { id, type: "button", class: isPrimary && "primary" }, label);
  made.addEventListener("click", () => void act());
  return made;
}

export function form(submit: () => unknown, ...children: Child[]): HTMLFormElement {
  const made = element("form", {}, ...children);
  made.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return made;
}

// A spelling checker may send the text away, and form history would store it.
export const privateText = { spellcheck: "false", autocomplete: "off", autocapitalize: "off", dir: "ltr" };

export function textBox(id: string, value: string, attributes: Attributes = {}): HTMLInputElement {
  return element("input", { id, value, maxlength: 4096, ...privateText, ...attributes });
}

export function menu(id: string, options: [value: string, label: string][], chosen = ""): HTMLSelectElement {
  return element(
    "select",
    { id },
    ...options.map(([value, label]) => element("option", { value, selected: value === chosen }, label)),
  );
}

export function onInput<Kind extends Control>(control: Kind, take: (value: string) => void): Kind {
  control.addEventListener(control instanceof HTMLSelectElement ? "change" : "input", () => take(control.value));
  return control;
}

export function field(label: Child, control: Control, ...help: Child[]): HTMLElement {
  const id = `${control.id}-help`;
  if (help.length > 0) control.setAttribute("aria-describedby", id);
  return element(
    "div",
    { class: "field" },
    element("label", { for: control.id }, label),
    control,
    help.length > 0 && element("p", { id, class: "help" }, ...help),
  );
}

export function dropField(id: string, label: string, help: string, take: (files: File[]) => unknown): HTMLElement {
  const input = element("input", { id, type: "file", multiple: true });
  const zone = field(label, input, help);
  zone.classList.add("drop");
  input.addEventListener("change", () => {
    take([...(input.files ?? [])]);
    input.value = "";
  });
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("over");
    take([...(event.dataTransfer?.files ?? [])]);
  });
  return zone;
}

export function heading(text: string): HTMLElement {
  return element("h2", { tabindex: -1 }, text);
}

export function codeBlock(id: string, text: string): HTMLElement {
  return element("pre", { id, dir: "ltr", translate: "no" }, text);
}

export function save(name: string, content: BlobPart): void {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
