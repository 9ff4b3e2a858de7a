"""The directories in which phaselib stores data."""

import os
from os import PathLike
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent.parent


def resolve_library_directory(directory: str | PathLike[str] | None = None) -> Path:
    """Return `directory`, or else `PHASELIB_LIBRARY`, or else the default, as an absolute path.

    Only entry points call this: the command, the Python API and the web application.
    """
    if directory:
        return Path(directory).expanduser().absolute()
    default = platformdirs.user_data_path("phaselib", False) / "library"
    return _get_configured_path("PHASELIB_LIBRARY", default)


def get_backbones_directory() -> Path:
    """Return the directory of manually installed hub models, for offline computers."""
    default = platformdirs.user_data_path("phaselib", False) / "backbones"
    return _get_configured_path("PHASELIB_BACKBONES", default)


def get_cache_directory() -> Path:
    return _get_configured_path("PHASELIB_CACHE", platformdirs.user_cache_path("phaselib", False))


def get_bundled_path(directory: str) -> Path:
    """Return a top-level `directory` of the checkout, or its copy inside an installed wheel."""
    installed = _PACKAGE / directory.lstrip(".")
    return installed if installed.is_dir() else _PACKAGE.parent / directory


def _get_configured_path(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()
