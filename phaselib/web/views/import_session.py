"""The state of the import tab, which is reset when its files change."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import streamlit as st
from streamlit.typing import UploadedFile

from phaselib.errors import PhaselibError
from phaselib.formats.annotation_loader import Annotations, read_annotations
from phaselib.formats.options import ImportOptions
from phaselib.procedures import Procedure
from phaselib.web.widgets.batch_progress import Batch


@dataclass
class ImportSession:
    files: Sequence[UploadedFile]
    path: Path | None
    procedure: Procedure
    options: ImportOptions = field(default_factory=ImportOptions)
    mapping_name: str | None = None
    """The saved mapping that `options` started from."""
    is_new: bool = True
    is_mapping_open: bool = False
    batch: Batch | None = None
    _annotations: Annotations | None = None

    @property
    def source_key(self) -> object:
        return [file.file_id for file in self.files], self.path, self.procedure.id

    def make_key(self, *parts: object) -> str:
        """Return a widget key. Include the current value in `parts` to reset the widget to it."""
        return f"import_{hash(repr((self.source_key, parts)))}"

    def read(self) -> Annotations:
        """Return the parsed annotations, cached across reruns until `options` change."""
        if self._annotations is None:
            with st.spinner("Reading the labels"), TemporaryDirectory() as directory:
                # One directory, in which a data set's tables find each other.
                paths = [Path(directory, PureWindowsPath(file.name).name) for file in self.files]
                if len(set(paths)) < len(paths):
                    raise PhaselibError("Two of these files have the same name. Rename one.")
                for path, file in zip(paths, self.files, strict=True):
                    path.write_bytes(file.getvalue())
                self._annotations = read_annotations(self.path, self.procedure, self.options, paths)
        return self._annotations

    def replace_options(self, options: ImportOptions) -> NoReturn:
        self.options, self._annotations, self.batch = options, None, None
        st.rerun()

    def update_options(self, **changes: Any) -> None:
        """Run the page again if `changes` differ from the current options."""
        if (options := replace(self.options, **changes)) != self.options:
            self.replace_options(options)


def get_import_session(
    files: Sequence[UploadedFile], path: Path | None, procedure: Procedure
) -> ImportSession:
    session = ImportSession(files, path, procedure)
    stored: ImportSession | None = st.session_state.get("import_session")
    if stored and stored.source_key == session.source_key:
        return stored
    st.session_state.import_session = session
    return session
