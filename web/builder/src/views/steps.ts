// The simple view's frame, and its first and last steps.
import { stringify } from "smol-toml";
import type { App } from "../app";
import { toBytes } from "../bytes";
import { button, element, field, form, heading, onInput, textBox } from "../dom";
import { plainFile } from "../files";
import { type Finding, hasError } from "../findings";
import { say } from "../messages";
import type { Project } from "../project";
import { sectionOf, setIn, textOf } from "../settings";
import { Notes } from "./notes";
import { buildButton } from "./release_status";

const steps = ["where", "certificates", "name"] as const;

// `finish` returns the step's findings. Without an error, the next step follows.
export function stepFrame(
  app: App,
  step: (typeof steps)[number],
  notes: Notes,
  finish: () => Promise<Finding[]>,
  ...content: HTMLElement[]
): HTMLElement {
  const at = steps.indexOf(step);
  const [previous, next] = [steps[at - 1], steps[at + 1]];
  const submit = async (): Promise<void> => {
    if (!hasError(await notes.show(finish)) && next) app.show(next);
  };
  return element(
    "div",
    { class: "card" },
    element(
      "ol",
      { class: "steps" },
      ...steps.map((it, index) =>
        element("li", { class: index <= at && "reached", "aria-current": it === step && "step" }, say(it)),
      ),
    ),
    heading(say(step)),
    form(
      submit,
      ...content,
      notes.element,
      element(
        "div",
        { class: "row actions" },
        previous && button("back", say("back"), () => app.show(previous)),
        next ? element("button", { id: "next", class: "primary" }, say("next")) : buildButton(app.release),
      ),
    ),
  );
}

// The network alone, since the rest may need a later step.
async function checkWhere(project: Project): Promise<Finding[]> {
  const listener = [{ port: 1883, transport: "plain", login: "anonymous", allow_from_anywhere: true }];
  const toml = stringify({ network: sectionOf(project.settings, "network"), listener });
  const { findings } = await project.core.check([plainFile("ternmq.toml", toBytes(toml))]);
  const errors = findings.filter((it) => it.tone === "error").map((it) => ({ ...it, place: undefined }));
  return [...project.hostFaults(), ...errors];
}

export function whereStep(app: App): HTMLElement {
  const { project } = app;
  const network = (name: string, placeholder: string): HTMLInputElement =>
    onInput(textBox(name, textOf(sectionOf(project.settings, "network")[name]), { placeholder }), (value) =>
      setIn(project.settings, "network", name, value.trim()),
    );
  const hosts = textBox("hosts", project.hosts, { placeholder: "broker.example.com, 203.0.113.7" });
  return stepFrame(
    app,
    "where",
    new Notes("notes"),
    () => checkWhere(project),
    field(
      say("hosts"),
      onInput(hosts, (value) => (project.hosts = value)),
      say("hostsHelp"),
    ),
    element("h3", {}, say("fixed")),
    element("p", { class: "help" }, say("fixedHelp")),
    element(
      "div",
      { class: "fields" },
      field(say("address"), network("address", "203.0.113.7/24")),
      field(say("gateway"), network("gateway", "203.0.113.1")),
    ),
  );
}

export function imageNameField(project: Project): HTMLElement {
  const name = textBox("image-name", project.imageName);
  return field(
    say("name"),
    onInput(name, (value) => (project.imageName = value.trim().replace(/\.iso$/i, ""))),
    say("nameHelp"),
  );
}

export function nameStep(app: App): HTMLElement {
  const notes = new Notes("notes");
  void notes.show(async () => (await app.project.check()).findings.filter((it) => it.tone !== "good"));
  return stepFrame(app, "name", notes, () => app.build(), imageNameField(app.project));
}
