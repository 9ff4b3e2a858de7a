import csv
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phaselib import PhaselibError, read_timelines
from phaselib.formats.sheet_writer import encode_xlsx
from phaselib.timeline import format_duration
from tests.strategies import timelines
from tests.synthetic import CALOT, CHOLECYSTECTOMY, PREP, STEPS, make_timeline


def read(tmp_path, text, name="steps.csv", **options):
    (tmp_path / name).write_text(text, "utf-8")
    return read_timelines(tmp_path / name, "cholecystectomy", anyway=True, **options)


@given(
    timelines(),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([str, format_duration, "{:.1f}".format, "{},0".format]),
    st.sampled_from([[], [["Theatre log, 2026"], []]]),
    st.randoms(),
)
def test_read_timelines_gives_same_result_for_any_encoding_and_separator(
    tmp_path_factory, truth, separator, encoding, time, title, random
):
    rows = [
        [
            "Größe 1",
            f" {CHOLECYSTECTOMY.get_step(segment.step).name.upper()}",
            time(segment.start_s),
            time(segment.end_s),
        ]
        for segment in truth.segments
    ] + [[], [""] * 4]
    random.shuffle(rows)
    path = tmp_path_factory.mktemp("table") / "saved.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [*title, ["Case", "Phase", "Start (s)", "END"], *rows]
        )
    assert read_timelines(path, "cholecystectomy", anyway=True) == {"Größe 1": truth}


@pytest.mark.parametrize("name", ["Roë Môtä 1", "扯敬绞彻 1", "Gire ✅ 1", "Мезу 1"])
def test_read_timelines_normalizes_unicode_in_case_name(tmp_path, name):
    respelled = unicodedata.normalize("NFD", name).replace(" ", "\N{NO-BREAK SPACE}")
    timelines_by_name = read(
        tmp_path, f"case,step,start,end\n{name},prep,0,5\n{respelled},calot,5,9\n"
    )
    assert timelines_by_name == {name: make_timeline((PREP, 5), (CALOT, 4))}


def test_read_timelines_rejects_invalid_first_cholec80_row(tmp_path):
    with pytest.raises(PhaselibError, match="row 2: expected a higher frame number"):
        read(tmp_path, "Frame\tPhase\nn/a\tPreparation\n25\tPreparation\n", "v1-phase.txt")


def test_read_timelines_without_case_column_names_case_after_file(tmp_path):
    assert read(tmp_path, "step,start,end\nprep,0,5\n") == {"steps": make_timeline((PREP, 5))}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (
            "Callote dissecton,10,20",
            r'"Callote dissecton" is not a cholecystectomy step\. Closest: calot_dissection',
        ),
        ("calot,8,20", r"it starts before the step in row 2 \(cell B2\) has ended"),
        ("calot,20,15", "it ends at 15, not after its start at 20"),
        ("calot,10,", "the end is missing"),
        ("calot,10,soon", '"soon" is not a time'),
        ("calot,10,1:75", '"1:75" is not a time'),
        ("calot,10,-20", '"-20" is not a time'),
        ('calot,10,"1,250"', "the comma .* may mark thousands or decimals"),
        ("calot,10,20,5", "it has more cells than the header"),
    ],
)
def test_read_timelines_names_cell_and_cause_of_invalid_row(tmp_path, row, cause):
    with pytest.raises(PhaselibError, match=rf"^steps\.csv, row 3 \(cell [A-D]3\): {cause}"):
        read(tmp_path, f"step,start,end\nprep,0,10\n{row}\n")


@pytest.mark.parametrize(
    ("text", "cause"), [("", "header"), ("a,b\n1,2", "header"), ("step,start,end", "no rows")]
)
def test_read_timelines_rejects_file_without_segments(tmp_path, text, cause):
    with pytest.raises(PhaselibError, match=cause):
        read(tmp_path, text)


@given(timelines(), st.sampled_from([5, 25]), st.booleans(), st.sampled_from([str, STEPS.index]))
def test_read_timelines_gives_same_result_for_every_cholec80_variant(
    tmp_path_factory, truth, every, header, label
):
    frames = range(0, truth.duration_s * 25, every)
    steps = truth.get_steps_at([frame / 25 for frame in frames])
    lines = ["Frame\tPhase"] * header + [
        f"{n}\t{label(s)}" for n, s in zip(frames, steps, strict=True)
    ]
    assert read(tmp_path_factory.mktemp("table"), "\n".join(lines), "v1-phase.txt") == {"v1": truth}


def test_read_timelines_converts_cholec80_frames_with_given_fps(tmp_path):
    timelines_by_name = read(tmp_path, "0\t0\n10\t0\n20\t1\n", "v1-phase.txt", fps=10)
    assert timelines_by_name == {"v1": make_timeline((PREP, 2), (CALOT, 1))}


def test_read_timelines_gives_same_segments_for_both_real_layouts(real_data):
    table = read_timelines(real_data / "cholecystectomy" / "timelines.csv", "cholecystectomy")
    path = real_data / "cholecystectomy" / "surgeries" / "video01-phase.txt"
    assert (
        read_timelines(path, "cholecystectomy")["video01"].segments[:-1]
        == table["video01"].segments[:-1]
    )


def test_read_timelines_returns_result_or_clear_error_for_any_corrupt_byte(tmp_path):
    content = encode_xlsx([["step", "start", "end"], [PREP, 0, 5], [CALOT, 5, 9]], "Steps")
    for offset in range(0, len(content), 23):
        (tmp_path / "a.xlsx").write_bytes(content[:offset] + b"\xa5" + content[offset + 1 :])
        try:
            assert read_timelines(tmp_path / "a.xlsx", "cholecystectomy", anyway=True)
        except PhaselibError as error:
            assert str(error).startswith(("a.xlsx is damaged", "a.xlsx holds more than 100 MB"))
