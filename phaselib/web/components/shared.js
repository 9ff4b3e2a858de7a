// Helpers for all components.

/** Return a Streamlit entry point that calls `render` with the component's data parsed as JSON. */
export function defineComponent(render) {
  return (component) =>
    render({ ...component, data: JSON.parse(new TextDecoder().decode(component.data)) });
}

/**
 * Return a new element for `selector`, which has the form "tag.class.class".
 *
 * Strings in `children` become text nodes, never markup. Falsy children other than 0 are skipped.
 */
export function createElement(selector, properties = {}, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const { style, aria = {}, ...otherProperties } = properties;
  const element = Object.assign(document.createElement(tagName), otherProperties);
  element.classList.add(...classNames);
  Object.assign(element.style, style);
  for (const [name, value] of Object.entries(aria)) element.setAttribute(`aria-${name}`, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function createButton(label, onclick, properties = {}) {
  return createElement("button", { onclick, ...properties }, label);
}

/** Return the root element in `parent`. It persists across reruns, so it can hold state. */
export function getOrCreateRoot(parent) {
  return parent.querySelector(".root") ?? parent.appendChild(createElement("div.root"));
}

export function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** Return `duration_s` as "m:ss" or "h:mm:ss". */
export function formatDuration(duration_s) {
  const pad = (number) => String(number).padStart(2, "0");
  const seconds = Math.round(duration_s);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  return `${hours ? `${hours}:${pad(minutes % 60)}` : minutes}:${pad(seconds % 60)}`;
}

/** Return `probability` as a percentage from "<1%" to "99%", so that it never implies certainty. */
export function formatProbability(probability) {
  return probability < 0.005 ? "<1%" : `${Math.min(Math.round(100 * probability), 99)}%`;
}

/** Return `time_s` as a CSS percentage of `duration_s`. */
export function toCssPercentage(time_s, duration_s) {
  return `${(100 * time_s) / duration_s}%`;
}

/** Return the CSS `left` and `width` of `span` on a bar that represents `duration_s`. */
export function getSpanStyle(span, duration_s) {
  return {
    left: toCssPercentage(span.start_s, duration_s),
    width: toCssPercentage(span.end_s - span.start_s, duration_s),
  };
}

/** Return a text color that contrasts with `backgroundColor`, which has the form "#rrggbb". */
function getTextColor(backgroundColor) {
  const [red, green, blue] = [1, 3, 5].map((offset) =>
    parseInt(backgroundColor.slice(offset, offset + 2), 16),
  );
  return 0.3 * red + 0.59 * green + 0.11 * blue > 128 ? "#10181f" : "white";
}

/** Return a block for `segment`, in its step's color, on a bar that represents `duration_s`. */
export function createSegmentBlock(segment, duration_s) {
  const style = {
    ...getSpanStyle(segment, duration_s),
    background: segment.colour,
    color: getTextColor(segment.colour),
  };
  return createElement("div.segment", { style }, createElement("span.truncate", {}, segment.name));
}

export function createSwatch(color) {
  return createElement("span.swatch", { style: { background: color } });
}

/** Navigate to `href` without a page load. Clicks with a modifier key are left to the browser. */
export function handleLinkClick(component, event, href) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  component.setTriggerValue("action", { kind: "go", href });
}

export function createLink(component, href, ...children) {
  const onclick = (event) => handleLinkClick(component, event, href);
  return createElement("a", { href, onclick }, ...children);
}

/** Return the URL of a case's timeline page, at `time_s` unless that is null. */
export function makeCaseUrl(caseId, time_s) {
  const timeParameter = time_s === null ? "" : `&t=${Number(time_s.toFixed(2))}`;
  return `/timeline?case=${caseId}${timeParameter}`;
}

export function createCaseLink(component, caseId, time_s, ...children) {
  return createLink(component, makeCaseUrl(caseId, time_s), ...children);
}

/** Store `data` as the render key of `owner`, and return whether the key changed. */
export function updateRenderKey(owner, data) {
  const previousKey = owner.renderKey;
  owner.renderKey = JSON.stringify(data);
  return previousKey !== owner.renderKey;
}

/** Set `aria-current` on each of `elements`, to true only for `currentElement`. */
export function setCurrentElement(elements, currentElement) {
  for (const element of elements) element.ariaCurrent = String(element === currentElement);
}

export function sleep(duration_s) {
  return new Promise((resolve) => setTimeout(resolve, 1000 * duration_s));
}

/**
 * Return the parsed response body, whatever the HTTP status.
 *
 * Return null after a network error, a timeout or a body that is not JSON. The caller may retry.
 */
export async function fetchJson(method, url, body, timeout_s = 30) {
  try {
    const signal = AbortSignal.timeout(1000 * timeout_s);
    const response = await fetch(url, { method, body, signal });
    return await response.json();
  } catch {
    return null;
  }
}

/** Make the browser ask for confirmation. Register this as a `beforeunload` listener. */
export function warnBeforeUnload(event) {
  event.preventDefault();
}

/** Return a Unix timestamp in seconds as a local date, such as "8 Jan 2027". */
export function formatDate(timestamp_s) {
  const options = { day: "numeric", month: "short", year: "numeric" };
  return new Date(1000 * timestamp_s).toLocaleDateString("en-GB", options);
}

/** Return a link that shows `time_s` and seeks `player` to it. */
export function createSeekLink(player, time_s) {
  const onclick = (event) => {
    event.preventDefault();
    player.seek(time_s);
  };
  const href = makeCaseUrl(player.data.case, time_s);
  return createElement("a.seek", { href, onclick }, formatDuration(time_s));
}
