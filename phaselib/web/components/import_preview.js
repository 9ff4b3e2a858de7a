// Previews the timelines in annotation files before they are imported.

import {
  createElement,
  createSegmentBlock,
  defineComponent,
  formatDuration,
  getOrCreateRoot,
} from "./shared.js";

function createPreviewRow(row) {
  const duration_s = row.segments.at(-1)?.end_s;
  const blocks = row.segments.map((segment) =>
    Object.assign(createSegmentBlock(segment, duration_s), {
      title: `${segment.name}, from ${formatDuration(segment.start_s)}`,
    }),
  );
  const heading = createElement(
    "div",
    {},
    createElement("strong", {}, row.name),
    createElement("div.muted", {}, row.facts),
  );
  const timeline = blocks.length
    ? createElement("div.mini", {}, blocks)
    : createElement("div.muted", {}, "No steps in the file");
  return createElement(
    "div.row",
    {},
    heading,
    timeline,
    createElement("div", {}, row.length),
    createElement("div", {}, row.outcome),
  );
}

function renderImportPreview({ parentElement, data }) {
  getOrCreateRoot(parentElement).replaceChildren(...data.rows.map(createPreviewRow));
}

export default defineComponent(renderImportPreview);
