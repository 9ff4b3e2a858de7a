"""Adding and removing a library's rubric files."""

from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.rubrics import Rubric
from phaselib.system.files import write_atomically


class RubricStore(ViewerScopedStore):
    def load_all(self) -> tuple[list[Rubric], list[str]]:
        """Return the valid rubrics, and an error message for each invalid file."""
        return self._library.rubrics.load_all()

    def read_file(self, rubric_id: str) -> bytes:
        if not (path := self._library.rubrics.list_paths().get(rubric_id)):
            raise PhaselibError(f'There is no rubric "{rubric_id}".')
        return path.read_bytes()

    def is_bundled(self, rubric: Rubric) -> bool:
        return not (self._library.rubrics.directory / f"{rubric.id}.toml").exists()

    def add(self, file_name: str, content: bytes) -> Rubric:
        """Add a rubric, or replace the one of that name if its stored scores keep their meaning."""
        rubric = self._library.rubrics.parse(file_name, content)
        with self._library.begin_write() as db:
            query = "SELECT DISTINCT item FROM ratings WHERE rubric = ?"
            scored_item_ids = [row[0] for row in db.execute(query, (rubric.id,))]
            for previous in (other for other in self.load_all()[0] if other.id == rubric.id):
                for item_id in scored_item_ids:
                    if previous.procedure != rubric.procedure or (
                        previous.get_score_range(item_id) != rubric.get_score_range(item_id)
                    ):
                        raise PhaselibError(
                            f'{previous.name} already has scores for "{item_id}", and {file_name} '
                            "changes or removes that item's scale. Give the file another name."
                        )
            self._library.rubrics.directory.mkdir(exist_ok=True)
            with write_atomically(self._library.rubrics.directory / f"{rubric.id}.toml") as path:
                path.write_bytes(content)
        return rubric

    def delete(self, rubric: Rubric) -> None:
        with self._library.begin_write() as db:
            if db.execute(
                "SELECT 1 FROM ratings WHERE rubric = ? LIMIT 1", (rubric.id,)
            ).fetchall():
                raise PhaselibError(f"{rubric.name} has been used to rate cases, so it stays.")
            (self._library.rubrics.directory / f"{rubric.id}.toml").unlink(missing_ok=True)
