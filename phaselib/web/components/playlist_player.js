// Plays spans of several cases in sequence.

import { FullscreenController } from "./fullscreen.js";
import { PreviewSheet } from "./preview_sheet.js";
import {
  clamp,
  createButton,
  createCaseLink,
  createElement,
  createSwatch,
  defineComponent,
  formatDuration,
  getOrCreateRoot,
  setCurrentElement,
  updateRenderKey,
} from "./shared.js";
import { createSpeedSelect, SEEK_OFFSET_S, VideoSurface } from "./video_surface.js";

class PlaylistPlayer {
  constructor(root) {
    // Updated in place on each rerun, because existing links hold a reference to it.
    this.component = {};
    this.surface = new VideoSurface(() => this.handleTimeUpdate());
    this.surfaces = [this.surface];
    this.fullscreen = new FullscreenController(root, this);
    this.sheet = new PreviewSheet(() => this.startShow());
    this.list = createElement("div.list");
    this.playButton = createElement(
      "button.primary",
      { onclick: () => this.togglePlayback() },
      "Play",
    );
    this.slider = createElement("input", {
      type: "range",
      step: "any",
      aria: { label: "Position" },
      oninput: () => this.surface.seek(Number(this.slider.value)),
    });
    this.timeLabel = createElement("span");
    this.surface.video.onpause = () => this.handleTimeUpdate();
    this.surface.video.onended = () => this.playNextItem();
    root.append(
      createElement("div.top", {}, this.surface.element, this.list),
      createElement(
        "div.controls.overlay",
        {},
        this.playButton,
        createButton("‹ Previous", () => this.selectItem(this.itemIndex - 1)),
        createButton("Next ›", () => this.selectItem(this.itemIndex + 1)),
        createSpeedSelect((rate) => this.surface.setPlaybackRate(rate)),
        this.slider,
        this.timeLabel,
        this.fullscreen.createButtons(() => this.sheet.open(this.items)),
      ),
      this.sheet.element,
    );
  }

  /** Replace the items. The current item stays selected if it is still in `items`. */
  setData({ items, editable }) {
    const { currentItem } = this;
    this.items = items;
    this.rows = items.map((item, index) => this.createRow(item, index, editable));
    this.list.replaceChildren(...this.rows);
    const currentIndex = items.findIndex(
      (item) => item.case === currentItem?.case && item.start_s === currentItem.start_s,
    );
    this.sheet.render(items);
    // A scan that finishes reruns the page, which must not interrupt the show.
    const isPlayable = currentIndex >= 0 && currentItem.source.video;
    if (isPlayable) this.setCurrentItem(currentIndex);
    else this.selectItem(Math.max(currentIndex, 0), { autoplay: false });
  }

  startShow() {
    this.sheet.close();
    this.fullscreen.toggle();
    const index = this.items.findIndex((item) => item.source.video);
    this.selectItem(index, { autoplay: false });
  }

  createRow(item, index, isEditable) {
    const ids = [item.id, this.items[index - 1]?.id];
    const emitAction = (kind) => this.component.setTriggerValue("action", { kind, ids });
    return createElement(
      "div.item",
      {},
      createElement(
        "button",
        { onclick: () => this.selectItem(index) },
        createElement("div.truncate", {}, item.colour && createSwatch(item.colour), item.title),
        createElement("div.muted", {}, item.about),
        item.caption && createElement("div.muted", {}, `“${item.caption}”`),
      ),
      createElement("span", {}, formatDuration(item.end_s - item.start_s)),
      createCaseLink(this.component, item.case, item.start_s, "Open"),
      isEditable && [
        createButton("Caption", () => emitAction("caption"), { className: "quiet" }),
        createElement(
          "button.small",
          { aria: { label: "Move up" }, disabled: index === 0, onclick: () => emitAction("raise") },
          "↑",
        ),
        createElement(
          "button.small",
          { aria: { label: "Remove" }, onclick: () => emitAction("remove") },
          "✕",
        ),
      ],
    );
  }

  /** Seek to the start of item `index`. Do nothing if `index` is out of range. */
  selectItem(index, { autoplay = !this.surface.video.paused } = {}) {
    if (!this.items[index]) return;
    this.setCurrentItem(index);
    this.surface.seek(this.currentItem.start_s + SEEK_OFFSET_S);
    if (autoplay) this.surface.play();
    else this.surface.pause();
  }

  setCurrentItem(index) {
    const item = this.items[index];
    this.itemIndex = index;
    this.currentItem = item;
    setCurrentElement(this.rows, this.rows[index]);
    this.list.scrollTop = this.rows[index].offsetTop - this.list.clientHeight / 3;
    Object.assign(this.slider, { min: item.start_s, max: item.end_s });
    this.surface.setSource(item.source);
    this.surface.setCaption(item.caption);
  }

  pause() {
    this.surface.pause();
  }

  /** For a clicker: resume a paused item, or else play the next one. */
  selectNext() {
    const { surface, currentItem } = this;
    const canResume = currentItem.source.video && surface.time_s < currentItem.end_s;
    if (surface.video.paused && canResume) surface.play();
    else this.playNextItem();
  }

  selectPrevious() {
    const index = this.items.findLastIndex(
      (item, itemIndex) => itemIndex < this.itemIndex && item.source.video,
    );
    this.selectItem(index < 0 ? this.itemIndex : index, { autoplay: true });
  }

  /** Pause or resume playback. An item that has finished restarts. */
  togglePlayback() {
    if (!this.surface.video.paused) {
      this.surface.pause();
    } else if (this.surface.time_s >= this.currentItem.end_s) {
      this.selectItem(this.itemIndex, { autoplay: true });
    } else {
      this.surface.play();
    }
  }

  /** Play the next item that has a video, or pause if there is none. */
  playNextItem() {
    const nextIndex = this.items.findIndex(
      (item, index) => index > this.itemIndex && item.source.video,
    );
    if (nextIndex < 0) this.surface.pause();
    else this.selectItem(nextIndex, { autoplay: true });
  }

  handleTimeUpdate() {
    const { time_s, video } = this.surface;
    const { start_s, end_s } = this.currentItem;
    const elapsed_s = clamp(time_s, start_s, end_s) - start_s;
    this.playButton.textContent = video.paused ? "Play" : "Pause";
    this.slider.value = time_s;
    this.timeLabel.textContent = `${formatDuration(elapsed_s)} / ${formatDuration(end_s - start_s)}`;
    if (time_s >= end_s && !video.paused) this.playNextItem();
  }
}

function renderPlaylistPlayer(component) {
  const root = getOrCreateRoot(component.parentElement);
  root.player ??= new PlaylistPlayer(root);
  Object.assign(root.player.component, component);
  if (updateRenderKey(root, component.data)) root.player.setData(component.data);
}

export default defineComponent(renderPlaylistPlayer);
