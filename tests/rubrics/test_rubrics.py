import pytest

from phaselib.errors import PhaselibError
from tests.support import insert_case_row
from tests.synthetic import CALOT, make_canonical_timeline

RUBRIC = """name = "Ours"
procedure = "cholecystectomy"
levels = ["Poor", "Fair", "Good"]

[[items]]
id = "a"
name = "Dissection"
step = "Calot"
"""


def test_bundled_rubrics_are_valid_and_not_validated(view):
    rubrics, error_messages = view.rubrics.load_all()
    assert error_messages == []
    assert {rubric.procedure for rubric in rubrics} == {*view.procedures.list_ids()}
    assert not any(rubric.validated for rubric in rubrics)


def test_add_accepts_file_as_windows_saves_it_and_resolves_step_alias(view):
    rubric = view.rubrics.add(
        "../My rubric (1).TOML", RUBRIC.replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert (rubric.id, rubric.items[0].step) == ("my-rubric-1", CALOT)
    assert view.ratings.get_rubric("cholecystectomy", rubric.id) == rubric


@pytest.mark.parametrize(
    ("file_name", "content", "cause"),
    [
        ("a.toml", RUBRIC.encode("utf-16"), "save it as UTF-8"),
        ("a.toml", RUBRIC.replace("Calot", "Lunch").encode(), "Lunch"),
        ("a.toml", RUBRIC.replace("cholecystectomy", "knee").encode(), 'no procedure "knee"'),
        ("a.toml", RUBRIC.replace("levels", "level").encode(), 'key "level" is unknown'),
        ("a.toml", RUBRIC.replace(', "Fair", "Good"', "").encode(), "2 to 10 levels, not 1"),
        ("a.toml", (RUBRIC + RUBRIC[RUBRIC.index("[[") :]).encode(), 'two items have the id "a"'),
        ("a.toml", ("satisfactory_total = 9\n" + RUBRIC).encode(), "from 1 to 3, not 9"),
        ("a.toml", b"#" * 70_000, "larger than 64 KB"),
        ("overall.toml", RUBRIC.encode(), "another name"),
    ],
    ids=range(9),
)
def test_add_rejects_invalid_file_with_its_cause(view, file_name, content, cause):
    with pytest.raises(PhaselibError, match=cause):
        view.rubrics.add(file_name, content)


def test_used_rubric_can_be_reworded_but_not_rescaled_or_deleted(view):
    rubric = view.rubrics.add("ours.toml", RUBRIC.encode())
    case = view.get_case(insert_case_row(view, "a", make_canonical_timeline()))
    view.ratings.set_score(case, "supervisor", "ours", "a", 3)
    assert (
        view.rubrics.add("ours.toml", RUBRIC.replace("Good", "Fine").encode()).levels[2] == "Fine"
    )
    with pytest.raises(PhaselibError, match="already has scores"):
        view.rubrics.add("ours.toml", RUBRIC.replace('"Fair", ', "").encode())
    with pytest.raises(PhaselibError, match="has been used"):
        view.rubrics.delete(rubric)


def test_damaged_file_is_reported_and_leaves_other_rubrics_usable(view, library):
    library.rubrics.directory.mkdir()
    (library.rubrics.directory / "broken.toml").write_text("name =")
    rubrics, [message] = view.rubrics.load_all()
    assert "broken.toml" in message
    assert len(rubrics) == 4
