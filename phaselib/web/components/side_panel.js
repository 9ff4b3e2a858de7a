// The tabbed panel beside the video. It keeps its scroll position and focus across renders.

import { createButton, createElement } from "./shared.js";

export const TEXT_INPUTS = ".picker, [type=search], .composer *";
const CLICK_DELAY_MS = 100;

export class SidePanel {
  constructor(player) {
    this.player = player;
    this.element = createElement("div.side");
    // Keep typed keys from triggering Streamlit's shortcuts.
    this.element.onkeydown = (event) =>
      event.target.matches(TEXT_INPUTS) && event.stopPropagation();
    this.element.onpointerdown = (event) => {
      if (event.target.closest("button, a")) this.deferRenderUntilClick();
    };
  }

  /** Hold renders back, since replacing a control between pointerdown and click drops the click. */
  deferRenderUntilClick() {
    this.isPointerDown = true;
    const controller = new AbortController();
    const release = () => {
      controller.abort();
      this.isPointerDown = false;
      setTimeout(() => this.hasDeferredRender && this.render(), CLICK_DELAY_MS);
    };
    for (const type of ["pointerup", "pointercancel"]) {
      window.addEventListener(type, release, { signal: controller.signal });
    }
  }

  render() {
    const { player, element } = this;
    // Presentation mode, which has no feedback state, must take effect at once.
    this.hasDeferredRender = Boolean(this.isPointerDown && player.feedback.state);
    if (this.hasDeferredRender) return;
    const panels = player.getPanels();
    const panelName = [player.activePanel, "steps", "rate"].find((name) => name in panels);
    const { errorMessage } = player.feedback;
    const isSamePanel = player.root.dataset.panel === panelName;
    const scrollTop = isSamePanel ? element.querySelector(".list")?.scrollTop : 0;
    const focusedElement = element.getRootNode().activeElement;
    player.root.dataset.panel = panelName;
    element.replaceChildren(
      this.createTabs(panels, panelName),
      errorMessage ? createElement("div.side-error", { role: "alert" }, errorMessage) : "",
      panels[panelName]?.render() ?? "",
    );
    const list = element.querySelector(".list");
    if (list && scrollTop) list.scrollTop = scrollTop;
    if (focusedElement) this.restoreFocus(focusedElement);
  }

  createTabs(panels, selectedName) {
    const tabs = Object.entries(panels).map(([name, { label }]) =>
      createButton(label, () => this.player.openPanel(name), {
        role: "tab",
        aria: { selected: name === selectedName },
        focusKey: `tab ${name}`,
      }),
    );
    return createElement(
      "div.tabs",
      {},
      createElement("div", { role: "tablist" }, tabs),
      createElement("span.spacer"),
      this.player.editSession?.state.unsaved &&
        createElement("span.unsaved", {}, "Not confirmed yet"),
    );
  }

  /** Focus `element` again, or the new button that has its `focusKey`. */
  restoreFocus(element) {
    const { focusKey } = element;
    const buttons = focusKey ? [...this.element.querySelectorAll("button")] : [];
    const target = buttons.find((button) => button.focusKey === focusKey) ?? element;
    if (this.element.contains(target)) target.focus({ preventScroll: true });
  }

  /** Scroll to the first element that matches `selector` and `predicate`, if there is one. */
  scrollTo(selector, predicate = () => true) {
    const target = [...this.element.querySelectorAll(selector)].find(predicate);
    if (!target) return;
    // On a phone the page scrolls instead of the panel.
    if (matchMedia("(width < 900px)").matches) target.scrollIntoView();
    else target.closest(".list").scrollTop = target.offsetTop;
  }
}
