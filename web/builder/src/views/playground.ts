// "Try it": the broker's core runs the configuration in the tab, with clients that the user steers.
import type { App } from "../app";
import { type BrokerEvent, Core, wordsOf } from "../core";
import { button, codeBlock, element, field, fill, form, heading, menu, textBox } from "../dom";
import { type Finding, finding, findingOf } from "../findings";
import { qemuCommand } from "../image";
import { say } from "../messages";
import type { Project } from "../project";
import { loginOf, mqttListeners, textOf } from "../settings";
import { note, Notes } from "./notes";

const eventsShownMax = 200;
const connectionsMax = 1000;
const refusals = ["turnedAway", "subscribeRefused", "publishRefused", "withheld"];

function noteOf({ kind, client = 0, identity = "", topic = "", text }: BrokerEvent): HTMLElement {
  if (kind === "log") return note({ tone: "warning", text: () => text, isEnglish: true });
  const tone = refusals.includes(kind) ? "error" : kind === "closed" ? "warning" : "good";
  return element(
    "p",
    { class: `note ${tone}`, "data-kind": kind },
    say(kind, `${identity} (${client + 1})`, topic),
    text !== "" && element("code", { dir: "auto" }, text),
  );
}

class Playground {
  private readonly clients = menu("client", []);
  private readonly actions = element("fieldset", { disabled: true });
  private connections = 0;

  constructor(
    private readonly core: Core,
    private readonly log: HTMLElement,
  ) {}

  play(...words: Parameters<Core["play"]>): void {
    try {
      for (const event of this.core.play(...words)) this.hear(event);
    } catch (error) {
      this.tell(note(findingOf(error)));
    }
  }

  controls(project: Project): HTMLElement[] {
    const listeners = menu(
      "listener",
      mqttListeners(project.settings).map((it) => [textOf(it.port), `${textOf(it.port)} (${loginOf(it)})`]),
    );
    const identity = textBox("identity", "sensor-1", { required: true });
    const role = menu(
      "role",
      ["device", "service", "operator"].map((it) => [it, it]),
    );
    const filter = textBox("filter", "devices/#", { required: true });
    const topic = textBox("topic", "devices/sensor-1/temperature", { required: true });
    const payload = textBox("payload", "21.5");
    const retain = element("input", { id: "retain", type: "checkbox" });
    const connect = (): void => {
      if (++this.connections > connectionsMax) this.tell(note(finding("error", "tooManyNames", connectionsMax)));
      else this.play("connect", listeners.value, identity.value, role.value);
    };
    const act = (verb: string, ...words: string[]): void => this.play(verb, this.clients.value, ...words);
    fill(
      this.actions,
      element("legend", {}, say("client")),
      field(say("actAs"), this.clients),
      form(
        () => act("subscribe", filter.value),
        field(say("filter"), filter),
        element("button", { id: "subscribe" }, say("subscribe")),
      ),
      form(
        () => act("publish", topic.value, payload.value, retain.checked ? "retain" : ""),
        element("div", { class: "fields" }, field(say("topic"), topic), field(say("payload"), payload)),
        element(
          "div",
          { class: "row" },
          element("button", { id: "publish" }, say("publish")),
          element("label", { class: "row" }, retain, say("retain")),
        ),
      ),
      element(
        "p",
        {},
        button("disconnect", say("disconnect"), () => act("disconnect")),
      ),
    );
    return [
      form(
        connect,
        element(
          "div",
          { class: "fields" },
          field(say("identity"), identity),
          field(say("role"), role),
          field(say("listener"), listeners),
        ),
        element("button", { id: "connect", class: "primary", disabled: listeners.length === 0 }, say("connect")),
      ),
      this.actions,
    ];
  }

  private hear(event: BrokerEvent): void {
    const { kind, client = 0, identity = "" } = event;
    const value = String(client);
    if (kind === "connected")
      this.clients.add(element("option", { value, selected: true }, `${identity} (${client + 1})`));
    if (kind === "closed") [...this.clients.options].find((it) => it.value === value)?.remove();
    this.actions.disabled = this.clients.length === 0;
    this.tell(noteOf(event));
  }

  private tell(line: HTMLElement): void {
    this.log.prepend(line);
    this.log.children[eventsShownMax]?.remove();
  }
}

export function playgroundView({ project }: App): HTMLElement {
  const notes = new Notes("notes");
  const controls = element("div");
  const log = element("div", { id: "events", role: "log" });
  const start = async (): Promise<Finding[]> => {
    const { findings, files, fingerprint } = await project.check();
    if (!fingerprint) return findings;
    // An instance of its own, which goes when the view does.
    const playground = new Playground(await Core.start(), log);
    playground.play("start", ...wordsOf(files));
    fill(controls, ...playground.controls(project));
    const clock = setInterval(() => (log.isConnected ? playground.play("wait") : clearInterval(clock)), 1000);
    return [];
  };
  void notes.show(start);
  return element(
    "div",
    {},
    element(
      "div",
      { class: "columns" },
      element("div", { class: "card" }, heading(say("try")), element("p", {}, say("tryHelp")), notes.element, controls),
      element(
        "section",
        { class: "card side", tabindex: 0, "aria-labelledby": "events-title" },
        element("h3", { id: "events-title" }, say("events")),
        log,
      ),
    ),
    element(
      "div",
      { class: "card" },
      element("h3", {}, say("qemu")),
      element("p", {}, say("qemuHelp")),
      codeBlock("qemu", qemuCommand(project)),
    ),
  );
}
