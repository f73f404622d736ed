"""Jobs that never ended, as sentences."""

from datetime import datetime

# By task: what it is called, and how to go on.
_TASKS = {
    "retrain": ("A round of retraining", "It stored no version. Start it again on the Retrain page."),
    "simulate": ("A simulation of rounds", "Start it again on the Retrain page, under Selectors."),
    "promote": ("Promoting a version", "Promote it again on the Retrain page."),
    "add_version": ("Adding a version", "Add it again on the Retrain page, under Versions."),
    "complete_version": ("Adding a version's predictions", "Give them again on the Retrain page, under Versions."),
    "export_model": ("Preparing the classifier's download", "Prepare it again on the Retrain page."),
    "generate": ("Generating cases", "It stored none. Start it again on the Stress page."),
    "certify": ("Certifying", "Start it again on the Certify page."),
    "compare": ("A comparison of selectors", "Start it again on the Compare page."),
    "score": ("Scoring a version", "Start it again on the Compare page."),
    "sync": ("A sync", "Sync again on the Project page, and it goes on from there."),
    "embed": ("Embedding the pool again", "Start it again on the Project page."),
    "check_model": ("The model's check", "Start it again on the Project page."),
    "text_index": ("Preparing the search by text", "Start it again on the Map page."),
}


def cut_off_text(task: str, began: datetime) -> str:
    title, remedy = _TASKS.get(task, (f"The job “{task.replace('_', ' ')}”", "Start it again."))
    return f"{title}, begun {began:%Y-%m-%d %H:%M} UTC, did not finish: the server or its worker was stopped. {remedy}"
