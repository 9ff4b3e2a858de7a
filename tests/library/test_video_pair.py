from phaselib.library.department import Department
from phaselib.web.views.compare import select_video_pair
from tests.support import finish_next_analysis
from tests.synthetic import CLIP, make_timeline


def test_select_video_pair_prefers_starred_case_and_never_picks_draft(library, view, add_case):
    staff_id = view.roster.save(None, "Staff A", "Staff", None)
    case_ids = {}
    for name in ("own draft", "older", "newer", "draft"):
        case_ids[name] = add_case(name, surgeon_id=None if name == "own draft" else staff_id)
        finish_next_analysis(library, timeline := make_timeline((CLIP, 10)))
        if "draft" not in name:
            view.revisions.store(view.get_case(case_ids[name]), timeline)

    def select_titles(reference_key=None):
        department = Department(view, "cholecystectomy")
        subject = department.make_case_subject(case_ids["own draft"])
        first, second, _ = select_video_pair(
            department, department.compare_with(subject, reference_key)
        )
        return first.title, second.title

    assert select_titles() == ("own draft", "newer")
    view.edit([case_ids["older"], case_ids["draft"]], starred=True)
    assert select_titles() == ("own draft", "older")
    assert select_titles(f"case:{case_ids['draft']}") == ("own draft", "draft")
