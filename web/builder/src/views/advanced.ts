// The advanced view: import, export, the TOML text, and all settings.
import type { App } from "../app";
import { toBytes } from "../bytes";
import { button, dropField, element, field, form, heading, onInput, privateText, save, textBox } from "../dom";
import { type Finding, finding, hasError } from "../findings";
import { importToml } from "../importing";
import { say } from "../messages";
import { Notes } from "./notes";
import { buildButton } from "./release_status";
import { Sections } from "./sections";
import { imageNameField } from "./steps";

export function advancedView(app: App): HTMLElement {
  const { project } = app;
  const [notes, importNotes] = [new Notes("notes"), new Notes("import-notes", () => update())];
  const text = element("textarea", { id: "toml", rows: 14, ...privateText });
  const check = async (): Promise<Finding[]> => {
    const { findings } = await project.check();
    return hasError(findings) ? findings : [finding("good", "sound"), ...findings];
  };
  const onEdit = (): void => {
    text.value = project.toml();
    notes.showAfterTyping(check);
  };
  const sections = new Sections(project, onEdit);
  const update = (): void => {
    sections.draw();
    onEdit();
  };
  // A text that was refused stays in its box, to be mended.
  const apply = async (): Promise<Finding[]> => {
    const findings = await importToml(project, "ternmq.toml", toBytes(text.value));
    if (!hasError(findings)) await project.adoptAuthority().then(update);
    return findings;
  };
  const add = (files: File[]): unknown => importNotes.show(() => app.importer.add(files).finally(update));
  update();
  return element(
    "div",
    { class: "columns" },
    element(
      "div",
      {},
      element(
        "div",
        { class: "card" },
        heading(say("advanced")),
        dropField("import", say("import"), say("importHelp"), add),
        element(
          "details",
          {},
          element("summary", { id: "as-text" }, say("asText")),
          field("ternmq.toml", text),
          element(
            "div",
            { class: "row" },
            button("apply", say("apply"), () => importNotes.show(apply)),
            button("export", say("download", "ternmq.toml"), () => save("ternmq.toml", project.toml())),
          ),
        ),
        importNotes.element,
        field(
          say("search"),
          onInput(textBox("search", "", { type: "search" }), (it) => sections.search(it)),
        ),
      ),
      sections.element,
    ),
    element(
      "div",
      { class: "card side" },
      form(() => notes.show(() => app.build()), notes.element, imageNameField(project), buildButton(app.release)),
    ),
  );
}
