// The simple view's second step.
import { accountNames, removeAccount, setAccount } from "../accounts";
import type { App } from "../app";
import { nameOf } from "../chains";
import { button, dropField, element, field, fill, onInput, textBox } from "../dom";
import { hasSameContent, holdAll } from "../files";
import type { Finding } from "../findings";
import { say } from "../messages";
import type { Project } from "../project";
import { type Offer, offersIn } from "../sorting";
import { note, Notes } from "./notes";
import { stepFrame } from "./steps";

const listedMax = 100;
const droppedMax = 500;

function removable(id: string, name: string, remove: () => unknown): HTMLElement {
  const control = button(id, say("remove"), remove);
  control.ariaLabel = `${say("remove")}: ${name}`;
  return element("li", { class: "row" }, element("bdi", {}, name), control);
}

function choice(app: App, source: "made" | "dropped"): HTMLElement {
  const radio = element("input", { id: source, type: "radio", name: "source", checked: app.project.source === source });
  radio.addEventListener("change", () => {
    app.project.useSource(source);
    app.redraw(source);
  });
  return element("label", { class: "choice" }, radio, say(source));
}

function clientFields(project: Project): HTMLElement {
  const fields = element(
    "div",
    { class: "fields" },
    ...(["device", "service"] as const).map((role) => {
      const names = textBox(role, project.clientNames[role], { maxlength: 100_000 });
      return field(
        say(role),
        onInput(names, (value) => (project.clientNames[role] = value)),
        say(`${role}Help`),
      );
    }),
  );
  return element("div", { id: "clients" }, ...project.authorityNotes().map((it) => note(it)), fields);
}

function authorityChoice(project: Project, offer: Offer, id: string, onChange: () => unknown): HTMLElement {
  const { certificate, file, vouchesForServer } = offer;
  const box = element("input", { id, type: "checkbox", checked: project.trusted.some((it) => it.equal(certificate)) });
  box.addEventListener("change", () => {
    project.trusted = [
      ...project.trusted.filter((it) => !it.equal(certificate)),
      ...(box.checked ? [certificate] : []),
    ];
    onChange();
  });
  const hint = vouchesForServer && element("span", { class: "help" }, say("serversAuthority"));
  const name = element("bdi", {}, `${nameOf(certificate)} (${file})`);
  return element("label", { class: "choice" }, box, element("span", {}, name, hint));
}

function droppedFiles(project: Project, notes: Notes, check: () => Promise<Finding[]>): HTMLElement {
  const list = element("ul", { class: "plain" });
  const authorities = element("fieldset", { id: "authorities", hidden: true });
  const update = async (): Promise<Finding[]> => {
    const { dropped } = project;
    const offers = project.needsClientCa() ? await offersIn(dropped) : [];
    if (dropped !== project.dropped) return [];
    project.trusted = project.trusted.filter((it) => offers.some(({ certificate }) => certificate.equal(it)));
    authorities.hidden = offers.length === 0;
    fill(
      authorities,
      element("legend", {}, say("trustedAuthorities")),
      ...offers.map((it, at) => authorityChoice(project, it, `trust-${at}`, () => notes.show(check))),
    );
    fill(
      list,
      ...project.dropped.map((file, at) =>
        removable(`remove-file-${at}`, file.name, () => {
          project.dropped = project.dropped.filter((it) => it !== file);
          document.getElementById("drop")?.focus();
          return notes.show(update);
        }),
      ),
    );
    return project.dropped.length > 0 ? check() : [];
  };
  const take = async (files: File[]): Promise<Finding[]> => {
    const held = await holdAll(files, project.dropped.length, droppedMax);
    // Files are identified by content here, so two may have the same name.
    project.dropped = [...project.dropped, ...held].filter(
      (it, at, all) => all.findIndex((other) => other.name === it.name && hasSameContent(other, it)) === at,
    );
    return update();
  };
  void notes.show(update);
  return element(
    "div",
    {},
    dropField("drop", say("drop"), say("dropHelp"), (files) => notes.show(() => take(files))),
    list,
    authorities,
  );
}

// Returns the part of the form, and a call that adds what has been typed.
function accounts(project: Project, notes: Notes): [HTMLElement, () => Promise<Finding[]>] {
  const [name, password] = [textBox("account", ""), textBox("password", "", { type: "password" })];
  const list = element("ul", { class: "plain", id: "accounts" });
  const update = (): void =>
    fill(
      list,
      ...accountNames(project)
        .slice(-listedMax)
        .map((it, at) =>
          removable(`remove-account-${at}`, it, async () => {
            await removeAccount(project, it);
            update();
            name.focus();
          }),
        ),
      accountNames(project).length > listedMax &&
        element("li", {}, say("more", accountNames(project).length - listedMax)),
    );
  const add = async (): Promise<Finding[]> => {
    if (name.value + password.value !== "") await setAccount(project, name.value.trim(), password.value);
    name.value = password.value = "";
    update();
    return [];
  };
  update();
  return [
    element(
      "details",
      { open: list.hasChildNodes() },
      element("summary", { id: "passwords" }, say("passwords")),
      element("p", { class: "help" }, say("passwordsHelp")),
      element("div", { class: "fields" }, field(say("account"), name), field(say("password"), password)),
      button("add-account", say("add"), () => notes.show(add)),
      list,
    ),
    add,
  ];
}

export function certificatesStep(app: App): HTMLElement {
  const { project } = app;
  const notes = new Notes("notes");
  const check = async (): Promise<Finding[]> => (await project.check()).findings;
  const [passwords, addTyped] = accounts(project, notes);
  const details = {
    made: () => clientFields(project),
    dropped: () => droppedFiles(project, notes, check),
    named: () =>
      element("div", {}, element("p", { class: "note" }, say("named")), project.issuer() && clientFields(project)),
  }[project.source]();
  return stepFrame(
    app,
    "certificates",
    notes,
    () => addTyped().then(check),
    element(
      "div",
      { role: "radiogroup", "aria-label": say("certificates") },
      choice(app, "made"),
      choice(app, "dropped"),
    ),
    details,
    passwords,
  );
}
