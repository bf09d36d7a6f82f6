// What the views share: the project, the current view, and building the image.
import { isName } from "./authority";
import { type Finding, finding, findingOf } from "./findings";
import { buildImage, type Image } from "./image";
import { Importer } from "./importing";
import type { Project } from "./project";
import type { Release } from "./release";

export type View = "where" | "certificates" | "name" | "advanced" | "try" | "done";

export class App {
  view: View = "where";
  image?: Image;
  // True while the CA's key exists only in this tab.
  hasUnsavedKeys = false;
  readonly importer: Importer;

  constructor(
    readonly project: Project,
    readonly release: Release,
    private readonly draw: (focus: string) => void,
  ) {
    this.importer = new Importer(project);
  }

  show(view: View): void {
    this.view = view;
    this.draw("h2");
  }

  redraw(focusedId: string): void {
    this.draw(`#${CSS.escape(focusedId)}`);
  }

  // Shows the image, or returns why there is none.
  async build(): Promise<Finding[]> {
    const {
      project,
      release: { template },
    } = this;
    try {
      if (!isName(project.imageName)) return [finding("error", "badName", project.imageName)];
      const { fingerprint, findings, files } = await project.check();
      if (!fingerprint || !template) return findings;
      this.image = await buildImage(project, { fingerprint, findings, files }, template);
    } catch (error) {
      return [findingOf(error)];
    }
    this.hasUnsavedKeys = project.issuer() !== undefined;
    this.show("done");
    return [];
  }
}
