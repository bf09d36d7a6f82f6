// The last screen: the downloads, the fingerprint, and how to connect.
import type { App } from "../app";
import { button, codeBlock, element, heading, save } from "../dom";
import { finding } from "../findings";
import { connectCommands, type Download, qemuCommand } from "../image";
import { say } from "../messages";
import { note } from "./notes";

export function doneView(app: App): HTMLElement {
  const { image, project } = app;
  if (!image) return heading(say("build"));
  const download = (id: string, { name, content }: Download, isPrimary = false): HTMLElement =>
    button(
      id,
      say("download", name),
      () => {
        save(name, content);
        app.hasUnsavedKeys &&= name !== image.everything.name;
      },
      isPrimary,
    );
  return element(
    "div",
    { class: "card" },
    heading(say("done")),
    element("p", {}, say("doneHelp")),
    download("save-iso", image.iso, true),
    note(finding("warning", "isoHoldsKey")),
    element("h3", {}, say("keys")),
    element("p", {}, say("keysHelp")),
    download("save-keys", image.everything, true),
    image.bundles.length > 0 && element("p", {}, say("bundlesHelp")),
    element("div", { class: "row" }, ...image.bundles.map((it, at) => download(`save-bundle-${at}`, it))),
    element("h3", {}, say("fingerprint")),
    element("p", {}, say("fingerprintHelp")),
    codeBlock("fingerprint", image.fingerprint),
    element("h3", {}, say("connect")),
    ...connectCommands(project).map((it, at) => codeBlock(`connect-${at}`, it)),
    element("h3", {}, say("qemu")),
    element("p", {}, say("qemuHelp")),
    codeBlock("qemu", qemuCommand(project)),
    element(
      "div",
      { class: "row actions" },
      button("back", say("back"), () => app.show("name")),
    ),
  );
}
