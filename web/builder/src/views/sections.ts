// Every section of the schema as a form, narrowed by a search.
import type { Field, Section } from "../core";
import { button, element, fill } from "../dom";
import { say } from "../messages";
import { type Project, serverFiles } from "../project";
import { entriesOf, sectionOf, set, setIn, type Table } from "../settings";
import { settingField } from "./fields";

// Each entry is dozens of controls. Those past this are still in the TOML text.
const entriesShownMax = 200;

export class Sections {
  readonly element = element("div", { id: "sections" });
  private readonly opened = new Set<string>();
  private words: string[] = [];

  constructor(
    private readonly project: Project,
    private readonly onEdit: () => void,
  ) {}

  search(text: string): void {
    this.words = text.toLowerCase().split(/\s+/).filter(Boolean);
    this.draw();
  }

  draw(focusedId?: string): void {
    const matching = this.project.sections.filter((it) => this.hasMatch(it));
    fill(
      this.element,
      ...matching.map((it) => this.card(it)),
      matching.length === 0 && element("p", { role: "status" }, say("noMatch")),
    );
    if (focusedId) document.getElementById(focusedId)?.focus();
  }

  private matching(section: Section): Field[] {
    return section.fields.filter((it) =>
      this.words.every((word) => `${section.name}.${it.name} ${it.mosquitto} ${it.help}`.toLowerCase().includes(word)),
    );
  }

  private hasMatch(section?: Section): boolean {
    return section !== undefined && (this.matching(section).length > 0 || this.hasMatch(section.inner));
  }

  // A closed card has no controls yet.
  private card(section: Section): HTMLElement {
    const { settings } = this.project;
    const { name } = section;
    const body = element("div");
    const card = element(
      "details",
      { class: "card", open: this.words.length > 0 || this.opened.has(name) },
      element("summary", { id: `section-${name}` }, element("bdi", {}, section.repeats ? `[[${name}]]` : `[${name}]`)),
      body,
    );
    const drawBody = (): void => {
      if (!card.open || body.hasChildNodes()) return;
      fill(
        body,
        section.repeats
          ? this.entries(section, settings, name)
          : this.fields(section, sectionOf(settings, name), name, (key, value) => setIn(settings, name, key, value)),
      );
    };
    card.addEventListener("toggle", () => {
      if (!card.open) this.opened.delete(name);
      else if (this.words.length === 0) this.opened.add(name);
      drawBody();
    });
    drawBody();
    return card;
  }

  private fields(
    section: Section,
    table: Table,
    id: string,
    take: (name: string, value: unknown) => void,
  ): HTMLElement {
    const fileNames = [
      ...(this.project.source === "named" ? [] : Object.values(serverFiles)),
      ...this.project.files.keys(),
    ];
    return element(
      "div",
      { class: "fields" },
      ...this.matching(section).map((it) =>
        settingField(`${id}.${it.name}`, it, table[it.name], fileNames, (value) => {
          take(it.name, value);
          this.onEdit();
        }),
      ),
    );
  }

  private entries(section: Section, owner: Table, id: string): HTMLElement {
    const key = section.name.replace(/.*\./, "");
    const entries = entriesOf(owner, key);
    const change = (to: Table[]): void => {
      set(owner, key, to);
      this.draw(`${id}.add`);
      this.onEdit();
    };
    const groups = entries.slice(0, entriesShownMax).map((entry, at) =>
      element(
        "fieldset",
        {},
        element("legend", {}, `${section.name} ${at + 1}`),
        this.fields(section, entry, `${id}.${at}`, (name, value) => set(entry, name, value)),
        section.inner && this.entries(section.inner, entry, `${id}.${at}.inner`),
        button(`${id}.${at}.remove`, `${say("remove")}: ${section.name} ${at + 1}`, () =>
          change(entries.filter((it) => it !== entry)),
        ),
      ),
    );
    return element(
      "div",
      {},
      ...groups,
      element(
        "p",
        {},
        entries.length > entriesShownMax
          ? say("more", entries.length - entriesShownMax)
          : button(`${id}.add`, `${say("add")}: ${section.name}`, () => change([...entries, {}])),
      ),
    );
  }
}
