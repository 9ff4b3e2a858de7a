import json
from argparse import Namespace
from pathlib import Path

from phaselib.cli import EXIT_BAD_INPUT, print_error
from phaselib.cli.output import show_progress_bar
from phaselib.errors import PhaselibError
from phaselib.media.redaction import TextRegion
from phaselib.pipeline.analysis import analyze
from phaselib.pipeline.video import Analysis
from phaselib.procedures import Procedure, ProcedureRegistry
from phaselib.serialization import serialize
from phaselib.timeline import format_duration
from phaselib.vision.loading import retain_predictors


@retain_predictors()
def run(arguments: Namespace) -> int:
    """Analyze each file. Continue after a failure, and then exit with status 2."""
    if arguments.microphone and len(arguments.files) > 1:
        raise PhaselibError("A microphone file belongs to one recording. Analyse them one by one.")
    status = 0
    for path in arguments.files:
        try:
            with show_progress_bar() as progress:
                analysis = analyze(
                    path,
                    arguments.procedure,
                    arguments.model,
                    signals=arguments.signals,
                    language=arguments.language,
                    transcriber=arguments.transcriber,
                    microphone=arguments.microphone,
                    offset_s=arguments.offset,
                    dense=arguments.dense,
                    anyway=arguments.anyway,
                    library=arguments.library,
                    progress=progress,
                )
        except Exception as error:
            print_error(error)
            status = EXIT_BAD_INPUT
        else:
            procedure = ProcedureRegistry(arguments.library).load(analysis.timeline.procedure)
            text = (
                _format_json(path, analysis)
                if arguments.json
                else _format_text(path, analysis, procedure)
            )
            print(text, flush=True)
    return status


def _format_json(path: Path, analysis: Analysis) -> str:
    timeline = analysis.timeline
    metadata = {"file": str(path), "duration_s": timeline.duration_s, "model": analysis.model}
    transcript = [
        {key: value for key, value in serialize(utterance).items() if key != "id"}
        for utterance in analysis.transcript
    ]
    details = {
        "warnings": analysis.warnings,
        "signals": list(analysis.evidence),
        "transcript": transcript,
        "text_regions": list(map(_serialize_text_region, analysis.text_regions)),
    }
    return json.dumps(metadata | details | timeline.to_dict())


def _serialize_text_region(region: TextRegion) -> dict[str, float]:
    box = region.box
    return {
        "x": box.left,
        "y": box.top,
        "width": round(box.right - box.left, 4),
        "height": round(box.bottom - box.top, 4),
        "start_s": region.start_s,
        "end_s": region.end_s,
    }


def _format_text(path: Path, analysis: Analysis, procedure: Procedure) -> str:
    timeline = analysis.timeline
    lines = [
        f"{path.name}: {procedure.name}, {format_duration(timeline.duration_s)} "
        f"(draft, from {' and '.join(analysis.evidence)})",
        *(f"Warning: {warning}" for warning in analysis.warnings),
        f"{'Starts':>8} {'Lasts':>8} {'Sure':>5}  Step",
    ]
    lines += [
        (
            f"{format_duration(segment.start_s):>8} {format_duration(segment.duration_s):>8} "
            f"{min(segment.confidence, 0.99):>5.0%}  "
        )
        + procedure.get_step(segment.step).name
        + (" (cut off)" if segment.cut_off else "")
        for segment in timeline.segments
    ]
    lines += [
        f"Check {format_duration(span.start_s)} to {format_duration(span.end_s)}: it may be "
        + procedure.get_step(span.alternative).name
        for span in timeline.doubts
    ]
    return "\n".join(lines) + "\n"
