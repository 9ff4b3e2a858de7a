// The Grad-CAM gallery. Each sample has a map for every step, so that the contrast between any two
// steps is drawn without a request.

import {
  clamp,
  createCaseLink,
  createElement,
  createSwatch,
  defineComponent,
  formatDuration,
  formatProbability,
  getOrCreateRoot,
  updateRenderKey,
} from "./shared.js";

const SAMPLE_KIND_LABELS = { typical: "Typical", doubtful: "Doubtful" };
// RGB stops from low to high intensity, in colors that do not occur in tissue.
const COLORMAP = [
  [20, 60, 200],
  [0, 190, 220],
  [90, 240, 130],
  [255, 255, 90],
];
const PIXELS_PER_CELL = 16;
const MIN_RUNNER_UP_PROBABILITY = 0.1;

function interpolate(start, end, fraction) {
  return start + fraction * (end - start);
}

/** Return the RGB color for `intensity`, which is between 0 and 1. */
function getHeatmapColor(intensity) {
  const position = intensity * (COLORMAP.length - 1);
  const index = Math.min(Math.floor(position), COLORMAP.length - 2);
  return COLORMAP[index].map((value, channel) =>
    interpolate(value, COLORMAP[index + 1][channel], position - index),
  );
}

/** Return the indices of the two cells nearest to a pixel on one axis, and the second's weight. */
function getNeighborCells(pixelIndex, cellCount) {
  const position = clamp((pixelIndex + 0.5) / PIXELS_PER_CELL - 0.5, 0, cellCount - 1);
  return [Math.floor(position), Math.ceil(position), position % 1];
}

/** Draw the positive part of `map` minus the optional `contrastMap`, upsampled bilinearly. */
function drawHeatmap(canvas, map, contrastMap) {
  const cells = map.map((row, y) => row.map((value, x) => value - (contrastMap?.[y][x] ?? 0)));
  const maxValue = Math.max(...cells.flat(), 1e-9);
  const [rowCount, columnCount] = [cells.length, cells[0].length];
  canvas.width = columnCount * PIXELS_PER_CELL;
  canvas.height = rowCount * PIXELS_PER_CELL;
  const image = new ImageData(canvas.width, canvas.height);
  for (let y = 0; y < canvas.height; y++) {
    const [top, bottom, yWeight] = getNeighborCells(y, rowCount);
    for (let x = 0; x < canvas.width; x++) {
      const [left, right, xWeight] = getNeighborCells(x, columnCount);
      const topValue = interpolate(cells[top][left], cells[top][right], xWeight);
      const bottomValue = interpolate(cells[bottom][left], cells[bottom][right], xWeight);
      const intensity = Math.max(topValue * (1 - yWeight) + bottomValue * yWeight, 0) / maxValue;
      const alpha = 255 * Math.min(1.4 * intensity, 1);
      image.data.set([...getHeatmapColor(intensity), alpha], 4 * (y * canvas.width + x));
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function createSampleCard(component, sample) {
  const { names: stepNames, case: caseId } = component.data;
  const { step: stepId, chances: probabilities, maps, time_s } = sample;
  const otherStepIds = Object.keys(probabilities)
    .filter((id) => id !== stepId)
    .sort((a, b) => probabilities[b] - probabilities[a]);
  const [runnerUpId] = otherStepIds;
  const canvas = createElement("canvas");
  const updateHeatmap = () => drawHeatmap(canvas, maps[stepId], maps[contrastSelect.value]);
  const contrastSelect = createElement(
    "select",
    { aria: { label: "What the colours explain" }, onchange: updateHeatmap },
    createElement("option", { value: "" }, "Why this step?"),
    otherStepIds.map((id) =>
      createElement("option", { value: id }, `Why this and not ${stepNames[id]}?`),
    ),
  );
  if (sample.kind === "doubtful") contrastSelect.value = runnerUpId;
  updateHeatmap();
  const image = createElement("img", {
    src: sample.picture,
    alt: `${stepNames[stepId]} at ${formatDuration(time_s)}`,
  });
  const createVideoLink = (...children) => createCaseLink(component, caseId, time_s, ...children);
  const runnerUpText =
    probabilities[runnerUpId] >= MIN_RUNNER_UP_PROBABILITY &&
    `, ${formatProbability(probabilities[runnerUpId])} ${stepNames[runnerUpId]}`;
  return createElement(
    "figure",
    {},
    Object.assign(createVideoLink(image, canvas), {
      className: "picture",
      title: "Watch this moment",
    }),
    createElement(
      "figcaption",
      {},
      createElement("strong", {}, SAMPLE_KIND_LABELS[sample.kind]),
      createVideoLink(`Watch at ${formatDuration(time_s)}`),
    ),
    createElement(
      "div.muted.truncate",
      {},
      `${formatProbability(probabilities[stepId])} this step`,
      runnerUpText,
    ),
    contrastSelect,
  );
}

function createStepSection(component, step) {
  const cards = step.exhibits.map((sample) => createSampleCard(component, sample));
  return createElement(
    "section",
    {},
    createElement("h3", {}, createSwatch(step.colour), step.name),
    cards.length
      ? createElement("div.cards", {}, cards)
      : createElement("div.muted", {}, step.absent),
  );
}

function renderGallery(component) {
  const root = getOrCreateRoot(component.parentElement);
  const { steps } = component.data;
  const imageUrls = steps.map((step) => step.exhibits.map((sample) => sample.picture));
  if (!updateRenderKey(root, imageUrls)) return;
  const opacitySlider = createElement("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.05,
    value: 0.6,
  });
  const updateOpacity = () => root.style.setProperty("--opacity", opacitySlider.value);
  opacitySlider.oninput = updateOpacity;
  updateOpacity();
  const gradient = `linear-gradient(to right, ${COLORMAP.map((color) => `rgb(${color})`)})`;
  const colorbar = createElement("span.colorbar", { style: { background: gradient } });
  root.replaceChildren(
    createElement(
      "div.controls",
      {},
      createElement("label", {}, "Opacity", opacitySlider),
      createElement("span.muted", {}, "Counts a little", colorbar, "Counts most"),
    ),
    ...steps.map((step) => createStepSection(component, step)),
  );
}

export default defineComponent(renderGallery);
