"""Train the bundled text detector on synthetic text over real frames, and export it to ONNX."""

import argparse
from collections.abc import Iterator
from math import exp, log
from pathlib import Path
from random import Random

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.privacy.overlays import (
    Plane,
    RenderedText,
    TextStyle,
    generate_line,
    generate_non_latin_line,
    list_fonts,
)
from phaselib.media.frames import read_frames
from phaselib.media.image import Pixels
from phaselib.media.recording import probe_recording
from phaselib.text_detection.network import STRIDE
from phaselib.training.dataset import read_still

_CROP_WIDTH, _CROP_HEIGHT = 160, 96
_BATCH_SIZE = 24
_RENDERED_TEXT_COUNT = 9000
_FONT_SIZE_RANGE_PX = (4.5, 56)
_LEARNING_RATE = 6e-3
_POSITIVE_WEIGHT = 1.5
# Text whose glyphs change the frame by less than this mean level is invisible, and has no label.
_MIN_CONTRAST = 6
# Each recording, with the rows that are free of its own captions.
_CAPTIONED_RECORDINGS = {
    "clips/coach2107-unlabelled.mp4": slice(48, 330),
    "operations/coach1206.mp4": slice(14, 330),
}


def _make_convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class TextNetwork(nn.Module):
    """A small U-Net from batch x RGB x height x width, in 0 to 255, to logits at `STRIDE`."""

    def __init__(self) -> None:
        super().__init__()
        self.down_4 = nn.Sequential(_make_convolution(3, 16, 2), _make_convolution(16, 24, 2))
        self.down_8 = nn.Sequential(_make_convolution(24, 40, 2), _make_convolution(40, 40))
        self.down_16 = nn.Sequential(
            _make_convolution(40, 64, 2), _make_convolution(64, 64, 1, 2), nn.Conv2d(64, 40, 1)
        )
        self.up_8 = _make_convolution(40, 24)
        self.up_4 = nn.Sequential(_make_convolution(24, 8), nn.Conv2d(8, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        features_4 = self.down_4(pixels / 64 - 2)
        features_8 = self.down_8(features_4)
        features_8 = features_8 + functional.interpolate(self.down_16(features_8), scale_factor=2)
        features_4 = features_4 + functional.interpolate(self.up_8(features_8), scale_factor=2)
        logits: Tensor = self.up_4(features_4)
        return logits


def load_backgrounds(data_directory: Path) -> list[list[Pixels]]:
    """Return frames without text, grouped by source so that each source is sampled equally."""
    groups = [
        [read_still(path, 640) for path in sorted((data_directory / name).rglob("*.jpg"))[::step]]
        for name, step in (("cholecystectomy/stills", 2), ("cataract", 1))
    ]
    groups.append(groups[0])
    for name, rows in _CAPTIONED_RECORDINGS.items():
        recording = probe_recording(data_directory / "cataract-operations" / name)
        frames = read_frames(recording, np.arange(recording.duration_s), 640)
        groups.append([frame.pixels[rows] for frame in frames])
    return groups


def render_texts(font_paths: list[Path], rng: Random) -> Iterator[RenderedText]:
    wide_fonts = [path for path in font_paths if path.suffix == ".ttc"]  # these have CJK glyphs
    for _ in range(_RENDERED_TEXT_COUNT):
        min_log, max_log = map(log, _FONT_SIZE_RANGE_PX)
        size_px = exp(rng.triangular(min_log, max_log, log(7)))
        angle_degrees = rng.choices((0, rng.uniform(-45, 45), 90, -90), (88, 8, 2, 2))[0]
        text, fonts = generate_line(rng), font_paths
        if wide_fonts and rng.random() < 0.08:
            text, fonts = generate_non_latin_line(rng), wide_fonts
        yield RenderedText.render(text, rng.choice(fonts), size_px, rng, angle_degrees)


def _crop_background(frames: list[Pixels], rng: Random) -> Plane:
    frame, zoom = rng.choice(frames), rng.uniform(0.55, 1.5)
    width, height = round(_CROP_WIDTH / zoom), round(_CROP_HEIGHT / zoom)
    # Clipping the offsets samples the frame's borders more often, where text usually is.
    top, left = (
        min(max(round(rng.uniform(-0.15, 1.15) * limit), 0), limit)
        for limit in (frame.shape[0] - height, frame.shape[1] - width)
    )
    region = frame[top : top + height, left : left + width]
    crop = cv2.resize(region, (_CROP_WIDTH, _CROP_HEIGHT), interpolation=cv2.INTER_AREA)
    return crop[:: rng.choice((1, -1)), :: rng.choice((1, -1))].astype(np.float32)


def _generate_background(groups: list[list[Pixels]], rng: Random) -> Plane:
    frames = rng.choice(groups)
    # The detector also sees the mean of several frames.
    frame_count = rng.choices((1, 3), (6, 1))[0]
    pixels = sum((_crop_background(frames, rng) for _ in range(frame_count)), np.float32(0))
    gains = np.float32([rng.uniform(0.85, 1.15) for _ in range(3)]) * rng.uniform(0.6, 1.5)
    pixels = pixels * gains / frame_count
    if rng.random() < 0.1:
        pixels = pixels[..., rng.sample(range(3), 3)].copy()
    if rng.random() < 0.25:
        pixels += rng.uniform(0.5, 2) * (pixels - cv2.GaussianBlur(pixels, (0, 0), 1.2))
    if rng.random() < 0.2:  # a border, a title card or a panel
        corners = [(rng.randint(-150, 300), rng.randint(-100, 200)) for _ in range(2)]
        color = rng.choice(([0] * 3, [0] * 3, [255] * 3, rng.choices(range(256), k=3)))
        cv2.rectangle(pixels, corners[0], corners[1], color, -1)
    return np.asarray(pixels.clip(0, 255), np.float32)


def generate_example(
    groups: list[list[Pixels]], texts: list[RenderedText], rng: Random
) -> tuple[Pixels, Plane]:
    """Return a crop, and the fraction of each output cell that a line of text covers."""
    pixels = _generate_background(groups, rng)
    label = np.zeros(pixels.shape[:2], np.float32)
    for _ in range(rng.choices((0, 1, 2, 3), (7, 7, 4, 2))[0]):
        text, background = rng.choice(texts), pixels.copy()
        height, width = text.glyphs.shape
        left = rng.randint(min(24, width) - width, _CROP_WIDTH - min(24, width))
        top = rng.randint(-height // 4, _CROP_HEIGHT - min(3 * height // 4, _CROP_HEIGHT // 2))
        target, source = TextStyle.generate(rng).draw(pixels, text, left, top)
        change = abs(pixels[target] - background[target]).sum() / 3
        if change > _MIN_CONTRAST * text.glyphs[source].sum():
            label[target] = np.maximum(label[target], text.line_box[source])
    if rng.random() < 0.25:
        pixels[:] = cv2.GaussianBlur(pixels, (3, 3), rng.uniform(0.4, 0.8))
    image = pixels.astype(np.uint8)
    if rng.random() < 0.7:
        jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, rng.randint(45, 95)))[1]
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)
    label_size = (_CROP_WIDTH // STRIDE, _CROP_HEIGHT // STRIDE)
    return image, np.asarray(
        cv2.resize(label, label_size, interpolation=cv2.INTER_AREA), np.float32
    )


def train_network(
    groups: list[list[Pixels]], texts: list[RenderedText], step_count: int, rng: Random
) -> TextNetwork:
    network = TextNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, step_count, pct_start=0.08
    )
    losses = []
    for step in range(1, step_count + 1):
        examples = [generate_example(groups, texts, rng) for _ in range(_BATCH_SIZE)]
        images, labels = (torch.tensor(np.stack(column)) for column in zip(*examples, strict=True))
        logits = network(images.permute(0, 3, 1, 2).float())[:, 0]
        loss = functional.binary_cross_entropy_with_logits(
            logits, (2 * labels).clamp(max=1), pos_weight=torch.tensor(_POSITIVE_WEIGHT)
        )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0:
            print(f"step {step}: loss {np.mean(losses[-200:]):.4f}", flush=True)
    return network.eval()


def export_network(network: TextNetwork, path: Path) -> None:
    program = torch.onnx.export(
        nn.Sequential(network, nn.Sigmoid()).eval(),
        (torch.zeros(1, 3, _CROP_HEIGHT, _CROP_WIDTH),),
        input_names=["pixels"],
        output_names=["probabilities"],
        dynamic_shapes=({2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO},),
    )
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this computer's paths
    program.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds cholecystectomy/")
    parser.add_argument("fonts", type=Path, help="a directory of font files")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=14_000)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    cv2.setNumThreads(1)
    rng = Random(0)
    texts = list(render_texts(list_fonts(arguments.fonts), rng))
    network = train_network(load_backgrounds(arguments.data), texts, arguments.steps, rng)
    export_network(network, arguments.output)


if __name__ == "__main__":
    main()
