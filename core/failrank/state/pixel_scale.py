"""A stored project's scale for deep images, when more images arrive."""

from failrank.images.survey import Survey
from failrank.records import log_note
from failrank.store.folder import ProjectFolder


def keep_survey(folder: ProjectFolder, survey: Survey) -> None:
    """Before anything is computed on a new scale, so that a run that is cut short goes on with the same one."""
    if survey.ranges != folder.settings.pixel_ranges:
        folder.set_pixel_ranges(survey.ranges)
    for note in survey.notes:
        if note not in folder.settings.notes:
            folder.add_note(note)
            log_note(note)
