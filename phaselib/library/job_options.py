"""The options of each job kind. A job also stores its results in its options."""

from dataclasses import dataclass

from phaselib.library.records import CaseDetails
from phaselib.serialization import stored_keys
from phaselib.vision.recipes import STANDARD


@stored_keys("anyway")
@dataclass(frozen=True)
class AnalysisOptions:
    anyway: bool = False
    """Override a refusal."""


@stored_keys(model_id="model")
@dataclass(frozen=True)
class GalleryOptions:
    model_id: str


@stored_keys(force="anew")
@dataclass(frozen=True)
class SpeechOptions:
    force: bool = False
    """Transcribe again, even if there is a transcript."""


@stored_keys("cuts key")
@dataclass(frozen=True)
class ClipOptions:
    cuts: list[tuple[str, float, float, dict[str, object]]]
    """The case id, the start and end in seconds, and the serialized `Redaction` of each cut."""
    key: str


@stored_keys(
    "procedure recipe estimate_s",
    case_ids="cases",
    warm_start="build",
    is_speech="speech",
    model_id="model",
)
@dataclass(frozen=True)
class TrainingOptions:
    procedure: str
    case_ids: tuple[str, ...] = ()
    recipe: str = STANDARD.id
    warm_start: bool = True
    is_speech: bool = False
    estimate_s: float | None = None
    model_id: str | None = None
    """The id of the trained model, set by the job."""


@stored_keys("details url", display_url="shown", person_id="person", case_id="case", is_new="new")
@dataclass(frozen=True)
class DownloadOptions:
    display_url: str
    person_id: int
    details: CaseDetails
    url: str | None = None
    """Set to None when the job finishes, since the URL may contain an access token."""
    case_id: str | None = None
    """The id of the created or already existing case, set by the job."""
    is_new: bool = False
