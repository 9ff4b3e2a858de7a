import pytest

from phaselib import PhaselibError
from tests.synthetic import CATARACT, CHOLECYSTECTOMY

CUSTOM_PROCEDURE = """
name = "Appendectomy"
steps = [
    { id = "exposure", name = "Exposure", colour = "#112233", aliases = ["look"] },
    { id = "stapling", name = "Stapling", colour = "#445566" },
]
"""


def add_procedure(library, text):
    (library.root / "procedures").mkdir()
    (library.root / "procedures" / "appendectomy.toml").write_text(text)


def test_bundled_procedures_keep_public_step_ids():
    assert " ".join(CHOLECYSTECTOMY.step_ids) == (
        "preparation calot_dissection clipping_cutting gallbladder_dissection packaging "
        "cleaning_coagulation retraction"
    )
    assert " ".join(CATARACT.step_ids) == (
        "create_wound injection capsulorrhexis hydrodissection phacoemulsification "
        "irrigation_aspiration place_lens remove_viscoelastic close_wound advanced_technique "
        "trypan_blue iris_manipulation subconjunctival_injection idle"
    )


def test_get_step_id_ignores_case_and_spacing():
    assert CHOLECYSTECTOMY.get_step_id(" calot triangle_DISSECTION") == "calot_dissection"
    assert CATARACT.get_step_id("i/a") == "irrigation_aspiration"


def test_get_step_id_suggests_closest_step_for_unknown_label():
    with pytest.raises(
        PhaselibError, match=r'"Phacoemulsifikation 2" is not .* Closest: phacoemulsification'
    ):
        CATARACT.get_step_id("Phacoemulsifikation 2")


def test_registry_loads_procedure_file_from_library(library):
    add_procedure(library, CUSTOM_PROCEDURE)
    assert library.procedures.list_ids() == [
        "appendectomy",
        "cataract",
        "cholecystectomy",
    ]
    assert library.procedures.load("appendectomy").get_step_id("Look") == "exposure"


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('"#112233"', '"red; background: url(x)"', "the colour of exposure"),
        ('"look"', '"stapling"', "names two steps"),
        ("steps =", "stepz =", "stepz"),
        ('"Appendectomy"', "Appendectomy", "line 2"),
    ],
)
def test_registry_names_file_and_cause_for_invalid_procedure(library, right, wrong, cause):
    add_procedure(library, CUSTOM_PROCEDURE.replace(right, wrong))
    with pytest.raises(PhaselibError, match=rf"appendectomy\.toml is not .*{cause}"):
        library.procedures.load("appendectomy")


@pytest.mark.parametrize(
    ("label", "step_id"),
    [
        ("IOL Insertion", "place_lens"),
        ("Wound creation", "create_wound"),
        ("Closure of the wound", "close_wound"),
        ("Viscoelastic removed", "remove_viscoelastic"),
        ("Viscoelastic injection", "injection"),
        ("6. Cortex aspiration", "irrigation_aspiration"),
    ],
)
def test_find_step_id_matches_by_words(label, step_id):
    assert CATARACT.find_step_id(label) == step_id


@pytest.mark.parametrize(
    "label",
    ["IOL removal", "Lens explantation", "Wound", "Viscoelastic out", "No phaco", "Phaco end", "7"],
)
def test_find_step_id_gives_no_match_or_suggestion_for_opposite_or_vague_label(label):
    assert CATARACT.find_step_id(label) is None
    assert CATARACT.make_label_error(label).closest is None
