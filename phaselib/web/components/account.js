// The account menu, the recording indicator and the session poll.

import {
  createElement,
  defineComponent,
  fetchJson,
  getOrCreateRoot,
  updateRenderKey,
} from "./shared.js";

const POLL_INTERVAL_MS = 2000;

window.phaselibTabs ??= new BroadcastChannel("phaselib");
const tabChannel = window.phaselibTabs;

function setPageHidden(isHidden) {
  document.documentElement.style.opacity = isHidden ? 0 : "";
}

function createAccountMenu(name) {
  const form = createElement(
    "form.menu",
    { method: "post", action: "/logout" },
    createElement("a", { href: "/password" }, "Change password"),
    createElement("button", {}, "Sign out"),
  );
  return createElement("details", {}, createElement("summary.truncate", {}, name), form);
}

function renderAccount({ parentElement, data, setTriggerValue }) {
  const root = getOrCreateRoot(parentElement);
  if (updateRenderKey(root, data)) {
    setPageHidden(false);
    tabChannel.postMessage("changed");
    root.recordingIndicator = createElement(
      "span.recording",
      { hidden: true, title: "Stop it on the Live page" },
      "● Recording",
    );
    root.replaceChildren(root.recordingIndicator, data.name ? createAccountMenu(data.name) : "");
  }
  root.data = data;

  /** Apply a sign-out or a change of presentation mode made in another tab or on another device. */
  const checkSession = async () => {
    const recorderState = window.phaselibLive?.recorder?.state;
    root.recordingIndicator.hidden = recorderState !== "recording" || location.pathname === "/live";
    const session = await fetchJson("GET", data.url);
    if (!session) return;
    if (session.person !== data.person) {
      // A reload would lose the recorder's pending chunks.
      if (!["recording", "saving"].includes(recorderState)) location.reload();
      return;
    }
    setPageHidden(session.presenting && !root.data.presenting);
    if (session.presenting !== root.data.presenting) setTriggerValue("action", { kind: "rerun" });
  };
  const timer = setInterval(checkSession, POLL_INTERVAL_MS);
  tabChannel.onmessage = document.onvisibilitychange = window.onpageshow = checkSession;
  return () => clearInterval(timer);
}

export default defineComponent(renderAccount);
