"""Readers search the troubleshooting page for a message, so it must quote each one as the code words it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FROM_THE_SYSTEM = {"Address already in use"}


def test_each_quoted_message_is_in_the_code():
    files = [ROOT / "Makefile", *(ROOT / "core").rglob("*.py")]
    code = "\n".join(file.read_text(encoding="utf-8") for file in files)
    code = re.sub(r'"\n\s*f?"', "", code)  # A long message is split over lines.
    page = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    symptoms = re.findall(r"^\*\*(.+?)\*\*", page, re.MULTILINE)
    messages = {message for symptom in symptoms for message in re.findall(r"`(.+?)`", symptom)} - FROM_THE_SYSTEM
    assert len(messages) > 10
    assert [message for message in messages if any(part not in code for part in message.split("…"))] == []
