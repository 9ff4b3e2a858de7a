// The Home page's lists of what is waiting. Each row is one link.

import {
  createElement,
  createLink,
  defineComponent,
  getOrCreateRoot,
  updateRenderKey,
} from "./shared.js";

function createRow(component, { href, title, details, text }) {
  return createLink(
    component,
    href,
    createElement("strong.truncate", {}, title),
    text && createElement("span.excerpt", {}, text),
    createElement("span.muted", {}, details),
  );
}

function createSection(component, { title, count, rows }) {
  return createElement(
    "section",
    { aria: { label: title } },
    createElement("h2", {}, `${title} (${count})`),
    rows.map((row) => createRow(component, row)),
    count > rows.length && createElement("p.muted", {}, `These are the latest ${rows.length}.`),
  );
}

function renderInbox(component) {
  const root = getOrCreateRoot(component.parentElement);
  // Updated in place, because links persist across reruns and must use the latest callbacks.
  root.component = Object.assign(root.component ?? {}, component);
  if (!updateRenderKey(root, component.data)) return;
  root.replaceChildren(...component.data.map((section) => createSection(root.component, section)));
}

export default defineComponent(renderInbox);
