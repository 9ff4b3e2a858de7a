// One sheet of thumbnails that shows what the audience of a playlist will see.

import { Filmstrip } from "./filmstrip.js";
import { createButton, createElement } from "./shared.js";

const THUMBNAILS_PER_ITEM = 6;

export class PreviewSheet {
  constructor(onStart) {
    this.onStart = onStart;
    this.element = createElement("div.sheet", { hidden: true });
  }

  open(items) {
    this.element.hidden = false;
    this.render(items);
  }

  close() {
    this.element.hidden = true;
  }

  async render(items) {
    if (this.element.hidden) return;
    const filmstrips = items.map(() => new Filmstrip(THUMBNAILS_PER_ITEM));
    const pendingCount = new Set(items.filter((i) => !i.source.video).map((i) => i.case)).size;
    const summary = pendingCount
      ? `${pendingCount} of the cases cannot be shown yet, and will be skipped.`
      : "Every case has been scanned. Check that no name or face is left.";
    this.element.replaceChildren(
      createElement(
        "div.sheet-heading",
        {},
        createElement(
          "div",
          {},
          createElement("strong", {}, "What the audience will see. "),
          summary,
        ),
        createElement("span.spacer"),
        createButton("Back", () => this.close()),
        createButton("Start in full screen", this.onStart, { className: "primary" }),
      ),
      ...items.map((item, index) => createSheetRow(item, filmstrips[index])),
    );
    // One request at a time, since a browser opens only six connections to a host.
    for (const [index, filmstrip] of filmstrips.entries()) {
      if (!this.element.contains(filmstrip.element)) continue;
      await filmstrip.load(items[index].source, items[index]);
    }
  }
}

function createSheetRow(item, filmstrip) {
  const { video, placeholder } = item.source;
  return createElement(
    "div.sheet-row",
    {},
    createElement(
      "div",
      {},
      createElement("div.truncate", {}, item.title),
      createElement("div.muted", {}, item.caption),
      item.caution && createElement("div.caution", {}, item.caution),
    ),
    video ? filmstrip.element : createElement("div.caution", { role: "status" }, placeholder),
  );
}
