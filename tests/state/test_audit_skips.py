"""Which skipped images the Label page offers to bring back."""

from failrank import Answer


def offered(project):
    return [project.items[row] for row in project._workspace.audit_state().skipped]


def test_a_skip_is_offered_as_long_as_it_widens_the_interval(project, pool):
    skipped, *others = project.audit(24)
    project.label(pool.true_labels(others) | {skipped: Answer.SKIP})
    before = project.estimate()
    assert (before.unanswered, offered(project)) == (1, [skipped])

    assert skipped in project.audit(len(project.items))
    assert (project.estimate(), offered(project)) == (before, [skipped])

    project.label(pool.true_labels([skipped]))
    assert (project.estimate().unanswered, offered(project)) == (0, [])


def test_an_image_skipped_before_its_audit_is_offered_only_once_the_audit_has_asked(project, pool):
    project.label(dict.fromkeys(project.items, Answer.SKIP))
    passed_over, *others = project.audit(24)
    project.label(pool.true_labels(others))
    assert (project.estimate().unanswered, project.audit_queue(), offered(project)) == (1, [passed_over], [])

    project.label({passed_over: Answer.SKIP})
    assert (project.audit_queue(), offered(project)) == ([], [passed_over])
