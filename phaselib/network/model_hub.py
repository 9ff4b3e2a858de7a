"""Locating a published model's files: in a local directory, in the hub's cache, or on the hub."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from phaselib.errors import PhaselibError, get_user_message
from phaselib.progress import Progress
from phaselib.system.paths import get_backbones_directory

_WEIGHTS = "model.safetensors"
_TOKENIZER = ("tokenizer_config.json", "tokenizer.json")
_MAX_TIMEOUT_S = 3600
# The commits that the bundled models were trained and tested with. Others use their main branch.
_REVISIONS = {
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "timm/convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}


@dataclass(frozen=True)
class HubModel:
    repository: str
    files: tuple[str, ...]
    kind: str
    """The name for this type of model in messages."""
    search_directory: Path | None = None
    """A directory of models that is searched before `PHASELIB_BACKBONES`."""

    @property
    def name(self) -> str:
        return self.repository.rpartition("/")[2]

    @property
    def revision(self) -> str:
        return _REVISIONS.get(self.repository, "main")

    def find_local(self) -> Path | None:
        """Return the directory that holds all of `files`, or None if they need downloading."""
        roots = filter(None, (self.search_directory, get_backbones_directory()))
        directories = [root / self.name for root in roots]
        return next(
            (path for path in chain(directories, self._iter_cached()) if self._is_in(path)), None
        )

    def find(self, progress: Progress) -> Path:
        """Return the directory that holds all of `files`, downloading them only if necessary."""
        return self.find_local() or _download(self, progress)

    def _is_in(self, directory: Path) -> bool:
        return all((directory / file).is_file() for file in self.files)

    def _iter_cached(self) -> Iterator[Path]:
        import huggingface_hub

        if isinstance(
            path := huggingface_hub.try_to_load_from_cache(
                self.repository, self.files[0], revision=self.revision
            ),
            str,
        ):
            yield Path(path).parent


def get_backbone(name: str, search_directory: Path | None = None) -> HubModel:
    return HubModel(f"timm/{name}", (_WEIGHTS,), "image model", search_directory)


def get_whisper(repository: str) -> HubModel:
    configs = ("config.json", "generation_config.json", "preprocessor_config.json")
    return HubModel(repository, (*configs, *_TOKENIZER, _WEIGHTS), "transcriber")


TRANSCRIBER = get_whisper("openai/whisper-base")
EMBEDDER = HubModel(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    (
        *("config.json", "modules.json", "sentence_bert_config.json", "1_Pooling/config.json"),
        *(*_TOKENIZER, _WEIGHTS),
    ),
    "language model",
)


def limit_timeouts() -> None:
    """Cap the hub client's timeouts, which it takes unchecked from the environment.

    A timeout above 24 days raises `OverflowError` in `select` when a connection is opened.
    """
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_S)


def _download(model: HubModel, progress: Progress) -> Path:
    import huggingface_hub
    from tqdm import tqdm

    limit_timeouts()
    repository, files, stage = (
        model.repository,
        model.files,
        f"Downloading the {model.kind}, once only",
    )

    class DownloadProgress(tqdm):  # type: ignore[misc]
        def __init__(self, *_: Any, total: int | None = None, initial: int = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(stage, self.n / (self.total or self.n or 1))

    progress(stage, 0)
    try:
        # Probe first: without a network, the download itself would retry for 30 s.
        url = huggingface_hub.hf_hub_url(repository, files[0], revision=model.revision)
        huggingface_hub.get_hf_file_metadata(url, timeout=20)
        paths = [
            huggingface_hub.hf_hub_download(
                repository, file, revision=model.revision, tqdm_class=DownloadProgress
            )
            for file in files
        ]
        return Path(paths[0]).parent
    except Exception as error:  # the hub client raises the errors of several HTTP stacks
        if get_user_message(error):
            raise
        raise PhaselibError(
            f"The {model.kind} {model.name} could not be downloaded: {_describe_error(error)}. "
            f"Try again, or fetch {', '.join(files)} from "
            f"https://huggingface.co/{repository}/tree/{model.revision} on another computer into "
            f"{get_backbones_directory() / model.name}"
        ) from error


def _describe_error(error: BaseException) -> str:
    """Return the HTTP status of `error`, or else the message of its root cause."""
    while (response := getattr(error, "response", None)) is None:
        if not (cause := error.__cause__ or error.__context__):
            return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        error = cause
    return f"the server answered with HTTP status {response.status_code}"
