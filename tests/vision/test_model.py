import json
import os
import re
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from phaselib import PhaselibError
from phaselib.vision import backbone
from tests.support import load_model
from tests.synthetic import STEPS, draw_scene

FRAMES = [
    (float(n), draw_scene(step, np.random.default_rng(n))) for n, step in enumerate(STEPS * 3)
]


def test_predict_keeps_frame_order_across_threads(synthetic_model):
    predictions = load_model(synthetic_model).predict(FRAMES, 21)
    assert predictions.scores[:, 0].argmax(axis=1).tolist() == list(range(7)) * 3


def test_iter_features_limits_caller_to_one_thread_while_running(synthetic_model, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    model = load_model(synthetic_model)
    meanwhile = {torch.get_num_threads() for _ in model.iter_features(FRAMES)}
    assert meanwhile == {1 if model.backbone.device.type == "cpu" else 2}
    assert torch.get_num_threads() == 2


def test_predict_in_bfloat16_matches_float32(synthetic_model, monkeypatch):
    model, probabilities = load_model(synthetic_model), []
    for precision in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(backbone, "select_precision", lambda _, value=precision: value)
        model = replace(model, backbone=backbone.Backbone(model.backbone.name))
        probabilities.append(np.exp(model.predict(FRAMES, 21).scores))
    assert 0 < abs(probabilities[0] - probabilities[1]).max() < 0.05


@pytest.mark.parametrize(
    ("native", "in_use", "precision"),
    [
        (True, "AVX512", torch.bfloat16),
        (False, "AVX512", torch.float32),
        (True, "AVX2", torch.float32),
    ],
)
def test_select_precision_returns_bfloat16_only_with_native_cpu_support(
    monkeypatch, native, in_use, precision
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: in_use)
    assert backbone.select_precision(torch.device("cpu")) == precision


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 99}, "made by a newer phaselib"),
        ({"backbone_sha256": "0"}, "not the ones that .* was trained on"),
        ({"steps": ["preparation"]}, "damaged or from another model"),
        ({"prior": {}}, "manifest.json is damaged"),
        ({"backbone": "../elsewhere"}, "not the name of a timm model"),
    ],
)
def test_load_rejects_incompatible_manifest(synthetic_model, tmp_path, change, cause):
    manifest = shutil.copytree(synthetic_model, tmp_path / "model") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(PhaselibError, match=cause):
        load_model(manifest.parent)


@pytest.mark.parametrize("statistic", ["std", "appearance", "step_shares"])
def test_load_rejects_weights_with_missing_statistic(synthetic_model, tmp_path, statistic):
    stored = load_file(synthetic_model / "model.safetensors")
    del stored[statistic]
    save_file(stored, shutil.copytree(synthetic_model, tmp_path / "model") / "model.safetensors")
    with pytest.raises(PhaselibError, match="damaged or from another model"):
        load_model(tmp_path / "model")


class Hub(BaseHTTPRequestHandler):
    """Has one model, `timm/here`."""

    weights = bytes(25 * 2**20)

    def do_HEAD(self):
        exists = "/timm/here/" in self.path
        self.send_response(200 if exists else 403)
        self.send_header("ETag", '"abc"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("Content-Length", str(len(self.weights) * exists))
        self.end_headers()
        return exists

    def do_GET(self):
        self.wfile.write(self.weights * self.do_HEAD())


def fetch(name, endpoint, cache):
    script = (
        "from phaselib.network import model_hub\n"
        f"model_hub.get_backbone('{name}').find(lambda _, at: print(at))"
    )
    env = os.environ | {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(cache)}
    env["PHASELIB_BACKBONES"] = str(cache / "backbones")
    # This server closes each connection, so every request opens one with these timeouts.
    env |= dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), "1500000000")
    return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)


def test_get_backbone_downloads_once_with_progress_or_names_offline_directory(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        first, second, missing = (
            fetch(name, endpoint, tmp_path) for name in ("here", "here", "gone")
        )
        hub.shutdown()
    shares = [float(line) for line in first.stdout.split()]
    assert shares == sorted(shares)
    assert len(set(shares)) > 2
    assert shares[-1] == 1
    assert (second.returncode, second.stdout) == (0, "")
    supplied = tmp_path / "backbones" / "gone"
    assert f"computer into {supplied}" in missing.stderr
    assert "downloaded: the server answered with HTTP status 403" in missing.stderr


def test_find_names_connection_error_and_pinned_revision(tmp_path):
    with socket.socket() as unused:  # bound but not listening, so connections are refused
        unused.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{unused.getsockname()[1]}"
        message = fetch("vgg16.tv_in1k", endpoint, tmp_path).stderr.splitlines()[-1]
    assert "refused" in message
    assert re.search(r"vgg16.tv_in1k/tree/[0-9a-f]{40} ", message)


def test_predict_gives_same_scores_for_format_1_manifest(synthetic_model, tmp_path):
    manifest = shutil.copytree(synthetic_model, tmp_path / "model") / "manifest.json"
    stored = json.loads(manifest.read_text())
    keys = "name licence trained_on steps instruments backbone backbone_sha256 size prior"
    first = {key: stored[key] for key in keys.split()} | {"preprocessing": 1, "format": 1}
    manifest.write_text(json.dumps(first))
    old = load_model(manifest.parent).predict(FRAMES, 21)
    manifest.write_text(json.dumps(stored | {"int8": False}))
    new = load_model(manifest.parent).predict(FRAMES, 21)
    assert (old.scores == new.scores).all()
