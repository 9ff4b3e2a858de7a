// Renders the report blocks that `report/blocks.py` defines.

import {
  createElement,
  createLink,
  createSegmentBlock,
  createSwatch,
  defineComponent,
  formatDuration,
  getOrCreateRoot,
  handleLinkClick,
  updateRenderKey,
} from "./shared.js";

// By the name of the block's Python class.
const BLOCK_FACTORIES = {
  Text: createTextBlock,
  Table: createTableBlock,
  Drawings: createDrawingsBlock,
  Bars: createBarsBlock,
};

function createCell(component, { text, link: href, colour: color, remark, gauge, warning }) {
  const gaugeElement =
    gauge !== null &&
    createElement("span.gauge", {}, createElement("span", { style: { left: `${100 * gauge}%` } }));
  const label = href
    ? createLink(component, href, text)
    : createElement(gaugeElement ? "span.rank" : "span", {}, text);
  return createElement(
    warning ? "span.cell.warning" : "span.cell",
    {},
    color && createSwatch(color),
    gaugeElement,
    label,
    remark && createElement("span.muted", {}, ` ${remark}`),
  );
}

function createTextBlock(_component, { text, style }) {
  return createElement(style === "heading" ? "h3" : `p.${style}`, {}, text);
}

function getHeatColor(heat) {
  if (heat === null) return "";
  return `color-mix(in srgb, var(--heat-${heat > 0 ? "high" : "low"}) ${100 * Math.abs(heat)}%, transparent)`;
}

function createTableBlock(component, { headings, rows, text_column_count: textColumnCount }) {
  const getClassName = (columnIndex) => (columnIndex < textColumnCount ? "text-column" : "");
  const createHeaderCell = (heading, columnIndex) =>
    createElement("th", { scope: "col", className: getClassName(columnIndex) }, heading);
  const createBodyCell = (cell, columnIndex) =>
    createElement(
      cell.heat === null ? "td" : "td.heat",
      { className: getClassName(columnIndex), style: { background: getHeatColor(cell.heat) } },
      createCell(component, cell),
    );
  const headerRow = createElement("tr.muted", {}, headings.map(createHeaderCell));
  const bodyRows = rows.map((cells) => createElement("tr", {}, cells.map(createBodyCell)));
  const table = createElement(
    textColumnCount === headings.length ? "table.text-only" : "table",
    {},
    createElement("thead", {}, headerRow),
    createElement("tbody", {}, bodyRows),
  );
  return createElement("div.table", { tabIndex: 0 }, table);
}

function createDrawingsBlock(component, { drawings, column_count: columnCount }) {
  const figures = drawings.map(({ title, svg, note, colour: color }) => {
    const svgElement = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
    svgElement.onclick = (event) => {
      const href = event.target.closest("a")?.getAttribute("href");
      if (href) handleLinkClick(component, event, href);
    };
    const caption = createElement(
      "figcaption",
      {},
      color && createSwatch(color),
      createElement("strong", {}, title),
      note && createElement("div.muted", {}, note),
    );
    return createElement("figure", {}, caption, svgElement);
  });
  return createElement(`div.drawings.columns-${columnCount}`, {}, figures);
}

function createBarsBlock(component, { bars, legend, second_group_index: secondGroupIndex }) {
  const gridItems = bars.flatMap(({ name, segments, duration_s, duration_text }, index) => {
    const links = segments.map((segment) => {
      const href = `${name.link}&t=${segment.start_s}`;
      const link = createLink(component, href, createSegmentBlock(segment, duration_s));
      link.title = `${segment.name}, ${formatDuration(segment.end_s - segment.start_s)}`;
      link.tabIndex = -1;
      return link;
    });
    return [
      index === secondGroupIndex && createElement("hr"),
      createElement("div.truncate", {}, createCell(component, name)),
      createElement("div.mini", {}, links),
      createElement("div.length", {}, duration_text),
    ];
  });
  const legendCells = legend.map((cell) => createCell(component, cell));
  return createElement(
    "div",
    {},
    createElement("div.legend.muted", {}, legendCells),
    createElement("div.bars", {}, gridItems),
  );
}

function renderBlocks(component) {
  const root = getOrCreateRoot(component.parentElement);
  // Updated in place, because links persist across reruns and must use the latest callbacks.
  root.component = Object.assign(root.component ?? {}, component);
  if (!updateRenderKey(root, component.data)) return;
  root.replaceChildren(
    ...component.data.map((block) => BLOCK_FACTORIES[block.kind](root.component, block)),
  );
}

export default defineComponent(renderBlocks);
