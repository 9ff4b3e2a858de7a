import pytest

from phaselib.speech.spelling import correct_spelling
from tests.synthetic import CATARACT, CHOLECYSTECTOMY


@pytest.mark.parametrize(
    ("procedure", "misheard", "expected"),
    [
        (CATARACT, "Hand me the kerratoam.", "Hand me the keratome."),
        (CATARACT, "More viscoilastik, please.", "More viscoelastic, please."),
        (CATARACT, "The nukleous is soft.", "The nucleus is soft."),
        (CATARACT, "The fakoprobe goes in.", "The phaco probe goes in."),
        (CATARACT, "Start the hydro dissektion.", "Start the hydrodissection."),
        (CATARACT, "Dame el keratomo.", "Dame el queratomo."),
        (CATARACT, "Start the capsule oreksis.", "Start the capsulorhexis."),
        (CHOLECYSTECTOMY, "That is the sistik duct.", "That is the cystic duct."),
        (CHOLECYSTECTOMY, "Take out the trokar.", "Take out the trocar."),
    ],
)
def test_correct_spelling_restores_phonetically_spelled_term(procedure, misheard, expected):
    assert correct_spelling([misheard], procedure) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "The surgeon reuses a fake trench, impaled and tilted.",
        "¿Quién trajo la tortilla de ayer? Estaba riquísima.",
        "Größe 手術 12:30, phaco tip.",
        "",
    ],
)
def test_correct_spelling_keeps_dictionary_words_and_punctuation(text):
    assert correct_spelling([text], CATARACT) == [text]
