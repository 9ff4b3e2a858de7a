"""The papers' pipeline: OpenCV reads every frame, and float32 VGG16 scores one per second.

It prints the elapsed seconds, excluding start-up. The input is 256x256. The weights are random,
which costs the same.
"""

import sys
import time

import cv2
import numpy as np
import timm
import torch
from torch import nn

_SIDE = 256
_BATCH_SIZE = 8


@torch.inference_mode()
def main(path: str, excerpt_s: int) -> None:
    features = timm.create_model("vgg16").get_submodule("features")
    top = [
        nn.Linear(512 * 8 * 8, 512),
        nn.ReLU(),
        nn.Linear(512, 512),
        nn.ReLU(),
        nn.Linear(512, 7),
    ]
    network = nn.Sequential(features, nn.Flatten(), *top).eval()
    video = cv2.VideoCapture(path)
    fps = round(video.get(cv2.CAP_PROP_FPS))
    start_time = time.perf_counter()
    batch = []
    for number in range(excerpt_s * fps):
        has_frame, frame = video.read()
        if not has_frame:
            raise SystemExit(f"{path} is shorter than {excerpt_s} s.")
        if number % fps == 0:
            height, width = frame.shape[:2]
            square = frame[:, (width - height) // 2 :][:, :height]
            batch.append(cv2.resize(square, (_SIDE, _SIDE)))
        if batch and (len(batch) == _BATCH_SIZE or number == excerpt_s * fps - 1):
            network(torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2) - 120.0)
            batch.clear()
    print(time.perf_counter() - start_time)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
