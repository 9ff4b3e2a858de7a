// The list of cases, with a thumbnail, a timeline and a status in each row.

import {
  createButton,
  createCaseLink,
  createElement,
  createSegmentBlock,
  defineComponent,
  formatDuration,
  getOrCreateRoot,
  updateRenderKey,
} from "./shared.js";

function hasActiveJob(row) {
  return row.share !== undefined;
}

function createMiniTimeline(component, row) {
  const duration_s = row.segments.at(-1).end_s;
  const links = row.segments.map((segment) => {
    const block = createSegmentBlock(segment, duration_s);
    const link = createCaseLink(component, row.id, segment.start_s, block);
    link.title = `${segment.name}, ${formatDuration(segment.end_s - segment.start_s)}`;
    link.tabIndex = -1;
    return link;
  });
  return createElement("div.mini", {}, links);
}

function createCaseRow(component, row, checkbox) {
  const emitAction = () => component.setTriggerValue("action", { kind: row.action, case: row.id });
  const thumbnail = row.thumbnail && createElement("img", { src: row.thumbnail, alt: "" });
  const thumbnailLink = createCaseLink(component, row.id, null, thumbnail);
  Object.assign(thumbnailLink, { className: "picture", tabIndex: -1, ariaHidden: "true" });
  return createElement(
    "div.row",
    {},
    checkbox ?? createElement("span"),
    thumbnailLink,
    createElement(
      "div",
      {},
      createElement(
        "div.title.truncate",
        { title: row.title },
        createCaseLink(component, row.id, null, row.title),
      ),
      createElement("div.muted.truncate", {}, row.about),
      createElement("div.muted.truncate", {}, row.procedure),
    ),
    createElement(
      "div",
      {},
      hasActiveJob(row)
        ? createElement("progress", { value: row.share })
        : row.segments.length > 0 && createMiniTimeline(component, row),
      row.note &&
        createElement(
          row.badge === "Failed" ? "div.note.muted.error" : "div.note.muted",
          {},
          row.note,
        ),
    ),
    createElement("div.length", {}, row.duration_s && formatDuration(row.duration_s)),
    createElement(
      "div.status",
      {},
      createElement(`span.badge.${row.badge.toLowerCase().replace(" ", "-")}`, {}, row.badge),
      row.action && createButton(row.action === "cancel" ? "Cancel" : "Try again", emitAction),
    ),
  );
}

/** Return a checkbox that selects or deselects all of `caseIds`. */
function createCheckbox(root, caseIds, label) {
  const onchange = (event) => root.setSelected(caseIds, event.target.checked);
  return createElement("input", { type: "checkbox", caseIds, aria: { label }, onchange });
}

function updateCheckboxes(root) {
  for (const checkbox of root.querySelectorAll("input")) {
    checkbox.checked = checkbox.caseIds.every((id) => root.selectedIds.has(id));
  }
}

/** Return a key for the content of `row`, excluding job progress, which is updated in place. */
function getRowKey(row) {
  return JSON.stringify({ ...row, share: hasActiveJob(row), note: !hasActiveJob(row) && row.note });
}

function renderCaseList(component) {
  const root = getOrCreateRoot(component.parentElement);
  const { rows, selectable: selectableIds } = component.data;
  root.selectedIds ??= new Set();
  // Reassigned on each rerun, so that existing checkboxes use the latest `component`.
  root.setSelected = (caseIds, isSelected) => {
    for (const id of caseIds) {
      if (isSelected) root.selectedIds.add(id);
      else root.selectedIds.delete(id);
    }
    updateCheckboxes(root);
    component.setStateValue("state", [...root.selectedIds]);
  };

  // Unchanged rows keep their elements, so that a rerun neither drops a click nor reloads an image.
  if (updateRenderKey(root, [rows.map((row) => row.id), selectableIds])) {
    const selectAllLabel = createElement(
      "label.all.muted",
      { hidden: !selectableIds.length },
      createCheckbox(root, selectableIds, "Select all"),
      "Select all",
    );
    root.replaceChildren(selectAllLabel, ...rows.map(() => createElement("div")));
  }
  for (const [index, row] of rows.entries()) {
    const rowElement = root.children[index + 1];
    const rowKey = getRowKey(row);
    if (rowElement.rowKey !== rowKey) {
      const checkbox = selectableIds.length
        ? createCheckbox(root, [row.id], `Select ${row.title}`)
        : null;
      rowElement.replaceWith(Object.assign(createCaseRow(component, row, checkbox), { rowKey }));
    } else if (hasActiveJob(row)) {
      rowElement.querySelector("progress").value = row.share;
      rowElement.querySelector(".note").textContent = row.note;
    }
  }
  updateCheckboxes(root);
}

export default defineComponent(renderCaseList);
