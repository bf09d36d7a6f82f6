// The template's download, and the build button that waits for it.
import { button, element, fill } from "../dom";
import { finding } from "../findings";
import { say } from "../messages";
import type { Release } from "../release";
import { note } from "./notes";

export function buildButton(release: Release): HTMLButtonElement {
  const attributes = { id: "build", class: "primary", disabled: !release.template, "aria-describedby": "release" };
  return element("button", attributes, say("build"));
}

export function releaseStatus(release: Release): HTMLElement {
  const status = element("div", { id: "release", "aria-live": "polite" });
  const progress = element("progress");
  const fetching = element("label", {}, say("fetching"), progress);
  release.onChange = () => {
    if (release.template) {
      fill(status, note({ ...finding("good", "verified", release.version), place: release.signer }));
      document.getElementById("build")?.removeAttribute("disabled");
    } else if (release.failure) {
      fill(
        status,
        note(release.failure),
        button("retry", say("retry"), () => release.fetch()),
      );
    } else {
      if (Number.isFinite(release.share)) progress.value = release.share;
      else progress.removeAttribute("value");
      if (!status.contains(fetching)) fill(status, fetching);
    }
  };
  release.onChange();
  return status;
}
