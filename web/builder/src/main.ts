import "@abraham/reflection";
import { App, type View } from "./app";
import { Core } from "./core";
import { button, element, fill, menu, onInput } from "./dom";
import { findingOf, Refusal } from "./findings";
import { languages, preferredLanguage, say, useLanguage } from "./messages";
import { Project } from "./project";
import { Release } from "./release";
import { advancedView } from "./views/advanced";
import { certificatesStep } from "./views/certificates";
import { doneView } from "./views/done";
import { note } from "./views/notes";
import { playgroundView } from "./views/playground";
import { releaseStatus } from "./views/release_status";
import { nameStep, whereStep } from "./views/steps";

const views: Record<View, (app: App) => HTMLElement> = {
  where: whereStep,
  certificates: certificatesStep,
  name: nameStep,
  advanced: advancedView,
  try: playgroundView,
  done: doneView,
};

function header(app: App): HTMLElement {
  const language = onInput(menu("language", Object.entries(languages), document.documentElement.lang), (code) => {
    history.replaceState(null, "", `#${code}`);
    void useLanguage(code).finally(() => app.redraw("language"));
  });
  language.ariaLabel = say("language");
  const current = app.view === "advanced" || app.view === "try" ? app.view : "simple";
  const tabs = (["simple", "advanced", "try"] as const).map((tab) => {
    const made = button(`view-${tab}`, say(tab), () => app.show(tab === "simple" ? "where" : tab));
    made.ariaCurrent = tab === current ? "page" : null;
    return made;
  });
  return element(
    "header",
    {},
    element("h1", {}, element("img", { src: "tern.svg", alt: "", width: 36, height: 36 }), "ternmq"),
    language,
    element("p", {}, `${say("title")} — ${say("promise")}`),
    element("nav", {}, ...tabs),
  );
}

function draw(app: App, focus: string): void {
  fill(
    document.body,
    header(app),
    element("main", {}, views[app.view](app)),
    element(
      "footer",
      {},
      releaseStatus(app.release),
      document.documentElement.lang !== "en" && element("p", { id: "translated" }, say("translated")),
      element("a", { href: "NOTICES.txt", target: "_blank" }, say("licences")),
    ),
  );
  document.querySelector<HTMLElement>(focus)?.focus();
}

async function start(): Promise<void> {
  await useLanguage(preferredLanguage()).catch(() => useLanguage("en"));
  if (!isSecureContext) throw new Refusal("insecure");
  const core = await Core.start();
  const { version, sections } = core.schema();
  const app: App = new App(new Project(core, sections), new Release(version), (focus) => draw(app, focus));
  // Otherwise a file dropped outside a drop field would replace the page.
  for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());
  addEventListener("beforeunload", (event) => {
    if (app.hasUnsavedKeys) event.preventDefault();
  });
  app.show("where");
  await app.release.fetch();
}

start().catch((error: unknown) => fill(document.body, element("main", { role: "alert" }, note(findingOf(error)))));
