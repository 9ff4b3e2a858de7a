// A row of thumbnails, cut from one image that the server renders with masks and blanks applied.

import { createElement } from "./shared.js";

const THUMBNAIL_WIDTH = 256;
const THUMBNAIL_HEIGHT = 144;

export class Filmstrip {
  constructor(thumbnailCount) {
    this.thumbnailCount = thumbnailCount;
    this.element = createElement("div.filmstrip");
    this.clear();
  }

  clear() {
    const size = { width: THUMBNAIL_WIDTH, height: THUMBNAIL_HEIGHT };
    this.element.replaceChildren(
      ...Array.from({ length: this.thumbnailCount }, () => createElement("canvas", size)),
    );
  }

  /** Show `span` of `source`, once the promise `ready` resolves. An unchanged image is kept. */
  async load(source, span, ready) {
    const query = { from: span.start_s, to: span.end_s, count: this.thumbnailCount };
    const url = source.filmstrip && `${source.filmstrip}&${new URLSearchParams(query)}`;
    if (url === this.url) return;
    this.url = url;
    this.clear();
    await ready;
    if (!url || url !== this.url) return;
    const canvases = [...this.element.children];
    const image = createElement("img", { src: url });
    try {
      await image.decode();
    } catch {
      return;
    }
    const width = image.naturalWidth / this.thumbnailCount;
    for (const [index, canvas] of canvases.entries()) {
      Object.assign(canvas, { width, height: image.naturalHeight });
      canvas.getContext("2d").drawImage(image, -index * width, 0);
    }
  }
}
