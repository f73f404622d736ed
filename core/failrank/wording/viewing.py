"""One image's details, and why the model cannot show where it looked."""

from failrank.workflows.label.image_details import ImageDetails

NO_SALIENCY = {
    "saved": "The version in use is saved predictions, so there is no model to show where it looked.",
    "head": "The version in use reads embeddings and never sees the pixels, so it cannot show where it looked.",
    "prediction": "This image has no prediction to explain. A sync gives it one.",
    "audit": "Where the model looked is hidden for an audit image, so that it cannot sway you.",
}


def file_facts(details: ImageDetails) -> list[tuple[str, str]]:
    if details.size is None:
        return [("File", "None that can be read")]
    width, height = details.size
    facts = [("Size", f"{width} × {height} px"), ("File", _byte_text(details.byte_count))]
    return [*facts, ("Taken", details.taken)] if details.taken else facts


def _byte_text(count: int) -> str:
    if count < 1000:
        return f"{count} bytes"
    return f"{count / 1e3:.0f} kB" if count < 999_500 else f"{count / 1e6:,.1f} MB"
