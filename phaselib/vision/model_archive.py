"""A model as one file: a zip archive of its directory and its procedure. It needs no torch."""

import re
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import IO

from phaselib.errors import PhaselibError
from phaselib.procedures import ProcedureRegistry, read_procedure
from phaselib.system.files import write_atomically
from phaselib.vision.manifest import CARD, MANIFEST, WEIGHTS, Manifest, SavedModel

SUFFIX = ".phaselib"
MAX_MB = 1024

_MAX_TEXT_BYTES = 10 * 2**20
_PROCEDURE_ID = re.compile(r"\w[\w -]*")
_MODEL_NAME = re.compile(r"\w[\w -]*-[0-9a-f]{8}")


def pack(directory: Path, procedure_file: Path, target: Path) -> None:
    with (
        write_atomically(target) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", strict_timestamps=False) as file,
    ):
        for path in (directory / MANIFEST, directory / WEIGHTS, directory / CARD, procedure_file):
            if path.exists():
                file.write(path, path.name)


def unpack(
    file: Path | IO[bytes], name: str, directory: Path, procedures: ProcedureRegistry
) -> Path:
    """Extract and validate a model in the empty `directory`. Return its procedure's path."""
    try:
        with zipfile.ZipFile(file) as archive:
            [toml] = (name for name in archive.namelist() if name.endswith(".toml"))
            if not _PROCEDURE_ID.fullmatch(toml.removesuffix(".toml")):
                raise ValueError(toml)
            for member in (MANIFEST, WEIGHTS, toml, *({CARD} & {*archive.namelist()})):
                limit_bytes = MAX_MB * 2**20 if member == WEIGHTS else _MAX_TEXT_BYTES
                if archive.getinfo(member).file_size > limit_bytes:
                    raise PhaselibError(f"{name} is too large for a model: the limit is 1 GB.")
                with archive.open(member) as source, (directory / member).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise PhaselibError(f"{name} is not a phaselib model, or is damaged.") from error
    try:
        _validate_model(directory, directory / toml, procedures)
    except PhaselibError as error:
        raise PhaselibError(str(error).replace(str(directory), name)) from error
    return directory / toml


def _validate_model(directory: Path, toml: Path, procedures: ProcedureRegistry) -> None:
    """Validate the model against the library's procedure, or against `toml` if that is new."""
    procedure = (
        procedures.load(toml.stem) if toml.stem in procedures.list_ids() else read_procedure(toml)
    )
    manifest = SavedModel(directory, Manifest.read(directory), procedure).manifest
    manifest.check_weights(directory)
    if not _MODEL_NAME.fullmatch(manifest.name) or manifest.procedure != procedure.id:
        raise PhaselibError(f"{directory} is damaged: its parts do not belong together.")
