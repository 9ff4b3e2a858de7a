from hypothesis import strategies as st

from phaselib.timeline import IDLE
from tests.synthetic import CATARACT, CHOLECYSTECTOMY, make_timeline


def timelines(procedure=CHOLECYSTECTOMY):
    """Any order of steps, with any whole number of seconds in each."""
    parts = st.lists(
        st.tuples(st.sampled_from(procedure.step_ids), st.integers(2, 400)), min_size=1, max_size=12
    )
    some_step = parts.filter(lambda drawn: any(step != IDLE for step, _ in drawn))
    return some_step.map(lambda drawn: make_timeline(*drawn, procedure=procedure))


any_timeline = timelines() | timelines(CATARACT)
