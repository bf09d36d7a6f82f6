// Shows findings, and keeps them up to date while the user types.
import { button, element, fill } from "../dom";
import { type Finding, finding, findingOf } from "../findings";
import { say } from "../messages";

const shownMax = 50;

export function note({ tone, text, isEnglish, place }: Finding, control?: HTMLElement): HTMLElement {
  return element(
    "p",
    { class: `note ${tone}` },
    element("strong", {}, tone === "good" ? "✓ " : `${say(tone)} `),
    element("span", { lang: isEnglish && "en", dir: isEnglish && "ltr" }, text()),
    place !== undefined && element("code", { dir: "ltr" }, place),
    control,
  );
}

export class Notes {
  readonly element: HTMLElement;
  private latest = 0;
  private timer = 0;

  constructor(
    id: string,
    private readonly afterAction?: () => void,
  ) {
    this.element = element("div", { id, "aria-live": "polite" });
  }

  // Shows the findings, unless a later call has superseded this one.
  async show(ask: () => Promise<Finding[]> | Finding[]): Promise<Finding[]> {
    clearTimeout(this.timer);
    const turn = ++this.latest;
    this.element.ariaBusy = "true";
    const findings = await Promise.resolve()
      .then(ask)
      .catch((error: unknown) => [findingOf(error)]);
    if (turn === this.latest) {
      const more = findings.length > shownMax ? [finding("warning", "more", findings.length - shownMax)] : [];
      fill(this.element, ...[...findings.slice(0, shownMax), ...more].map((it) => note(it, this.buttonFor(it))));
      this.element.ariaBusy = null;
    }
    return findings;
  }

  showAfterTyping(ask: () => Promise<Finding[]>): void {
    clearTimeout(this.timer);
    ++this.latest;
    this.element.ariaBusy = "true";
    this.timer = setTimeout(() => void this.show(ask), 200);
  }

  private buttonFor({ action }: Finding): HTMLElement | undefined {
    return action && button(action.id, action.label(), () => this.show(() => action.run().finally(this.afterAction)));
  }
}
