// Freehand drawing on a paused frame. Nothing is stored.

import { createElement } from "./shared.js";

const CANVAS_WIDTH = 1920;
const LINE_WIDTH = 7;
const LINE_COLOR = "#ffe600";
const OUTLINE_COLOR = "#000000";

export class DrawingLayer {
  /** `getPointerPosition` returns an event's position as fractions of the frame. */
  constructor(getPointerPosition) {
    this.element = createElement("canvas.sketch", { hidden: true });
    this.strokes = [];
    const { element } = this;
    const addPoint = (event) => {
      const [x, y] = getPointerPosition(event);
      this.strokes.at(-1).lineTo(x * element.width, y * element.height);
      this.paint();
    };
    element.onpointerdown = (event) => {
      element.setPointerCapture(event.pointerId);
      this.strokes.push(new Path2D());
      addPoint(event);
    };
    element.onpointermove = (event) =>
      element.hasPointerCapture(event.pointerId) && this.strokes.length > 0 && addPoint(event);
  }

  get isActive() {
    return !this.element.hidden;
  }

  /** Start with an empty canvas of the frame's `aspectRatio`. */
  activate(aspectRatio) {
    const size = { width: CANVAS_WIDTH, height: Math.round(CANVAS_WIDTH / aspectRatio) };
    Object.assign(this.element, size, { hidden: false });
  }

  deactivate() {
    this.strokes = [];
    this.element.hidden = true;
  }

  paint() {
    const context = this.element.getContext("2d");
    context.reset();
    context.lineCap = context.lineJoin = "round";
    for (const [strokeStyle, lineWidth] of [
      [OUTLINE_COLOR, 1.7 * LINE_WIDTH],
      [LINE_COLOR, LINE_WIDTH],
    ]) {
      Object.assign(context, { strokeStyle, lineWidth });
      for (const stroke of this.strokes) context.stroke(stroke);
    }
  }
}
