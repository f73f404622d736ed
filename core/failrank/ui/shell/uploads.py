"""An uploaded file on disk, for the readers that take a path."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from streamlit.runtime.uploaded_file_manager import UploadedFile

from failrank.errors import reported_as
from failrank.files import atomic_write


def upload_name(upload: UploadedFile) -> str:
    return PurePath(upload.name.replace("\\", "/")).name


@contextmanager
def uploaded(upload: UploadedFile) -> Iterator[Path]:
    """Errors name the file as its user knows it."""
    with tempfile.TemporaryDirectory() as folder:
        with atomic_write(file := Path(folder) / upload_name(upload)) as stream:
            stream.write(upload.getvalue())
        with reported_as(Path(folder), Path()):
            yield file
