"""The workflow graph: steps from top to bottom, skips on the right and returns on the left."""

from collections.abc import Collection, Mapping
from xml.etree.ElementTree import Element

from phaselib.procedures import Procedure
from phaselib.report import svg
from phaselib.workflow.cohort import Cohort
from phaselib.workflow.profile import END

Transition = tuple[str, str]

MIN_DRAWN_PROBABILITY = 0.03

_WIDTH = 520
_NODE_WIDTH = 200
_NODE_HEIGHT = 26
_ROW_HEIGHT = 52
_MAX_NAME_LENGTH = 28


def get_state_name(state: str, procedure: Procedure) -> str:
    return "End" if state == END else procedure.get_step(state).name


def draw_workflow_graph(
    cohort: Cohort,
    steps: Collection[str],
    unusual_transitions: Collection[Transition] = (),
    links: Mapping[Transition, str] | None = None,
) -> str:
    """Return an SVG graph of the required steps and the optional ones in `steps`.

    `links` maps each transition to a URL. Without it, rare transitions are omitted.
    """
    procedure = cohort.procedure
    states = [*(step.id for step in procedure.steps if not step.optional), END]
    states += [step.id for step in procedure.steps if step.optional and step.id in steps]
    root = svg.create_canvas(_WIDTH, len(states) * _ROW_HEIGHT - 20)
    arrows, labels = svg.add(root, "g"), svg.add(root, "g", font_size=12, text_anchor="middle")
    for index, state in enumerate(states):
        _draw_node(
            root, index, state, procedure, state == END or bool(cohort.performed_counts.get(state))
        )
    for source, row in cohort.transition_counts.items():
        for target in (name for name in row if name in states):
            probability, transition = (
                cohort.get_transition_probability(source, target),
                (source, target),
            )
            if links or probability >= MIN_DRAWN_PROBABILITY:
                label = svg.add(labels, "a", href=links[transition]) if links else labels
                indices = states.index(source), states.index(target)
                _draw_arrow(
                    arrows,
                    label,
                    *indices,
                    len(states),
                    probability,
                    transition in unusual_transitions,
                )
    return svg.to_string(root)


def _get_center_y(index: int) -> float:
    return 3 + _NODE_HEIGHT / 2 + index * _ROW_HEIGHT


def _draw_node(
    root: Element, index: int, state: str, procedure: Procedure, is_performed: bool
) -> None:
    left, top = (_WIDTH - _NODE_WIDTH) / 2, _get_center_y(index) - _NODE_HEIGHT / 2
    style = {"fill": "#F1F4F6"} if is_performed else {"fill": "white", "stroke-dasharray": "3 3"}
    svg.add(
        root,
        "rect",
        None,
        x=left,
        y=top,
        width=_NODE_WIDTH,
        height=_NODE_HEIGHT,
        rx=6,
        stroke="#B4C3CD",
        **style,
    )
    if state != END:
        color = procedure.get_step(state).color
        svg.add(root, "rect", x=left + 7, y=top + 7, width=12, height=12, rx=3, fill=color)
    name = get_state_name(state, procedure)
    name = name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 1] + "…"
    text_color = svg.TEXT_COLOR if is_performed else svg.MUTED_COLOR
    svg.add(root, "text", name, x=left + 26, y=top + 17.5, font_size=13, fill=text_color)


def _draw_arrow(
    lines: Element,
    labels: Element,
    source_index: int,
    target_index: int,
    state_count: int,
    probability: float,
    is_unusual: bool,
) -> None:
    color, from_y, to_y = (
        svg.WARNING_COLOR if is_unusual else svg.MUTED_COLOR,
        _get_center_y(source_index),
        _get_center_y(target_index),
    )
    if target_index == source_index + 1:
        x, from_y, to_y = _WIDTH / 2, from_y + _NODE_HEIGHT / 2, to_y - _NODE_HEIGHT / 2
        path, arrowhead = f"M{x} {from_y}V{to_y - 7}", f"M{x} {to_y}l-5 -9h10z"
        label_x, label_y = x + 30, (from_y + to_y) / 2
    else:
        side = 1 if target_index > source_index else -1
        x, from_y, to_y = (_WIDTH + side * _NODE_WIDTH) / 2, from_y + 6 * side, to_y - 6 * side
        curve_offset = side * (
            30 + 150 * (abs(target_index - source_index) / (state_count - 1)) ** 0.8
        )
        control_x = round(x + curve_offset, 1)
        path = f"M{x} {from_y}C{control_x} {from_y} {control_x} {to_y} {x + 8 * side} {to_y}"
        arrowhead = f"M{x} {to_y}l{9 * side} -5v10z"
        label_x, label_y = x + 0.75 * curve_offset, (from_y + to_y) / 2
    dashes = "5 3" if is_unusual else "none"
    width = 1.2 + 1.8 * probability
    svg.add(
        lines,
        "path",
        d=path,
        fill="none",
        stroke=color,
        stroke_width=width,
        stroke_dasharray=dashes,
    )
    svg.add(lines, "path", d=arrowhead, fill=color)
    text = f"{probability:.0%}" + " !" * is_unusual
    half_label_width = 3.4 * len(text) + 3
    svg.add(
        labels,
        "rect",
        x=label_x - half_label_width,
        y=label_y - 7,
        width=2 * half_label_width,
        height=14,
        fill="white",
    )
    weight = "bold" if is_unusual else "normal"
    svg.add(labels, "text", text, x=label_x, y=label_y + 4, fill=color, font_weight=weight)
