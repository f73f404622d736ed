import pytest

from failrank import FailrankError
from failrank.bundle import ASSETS
from failrank.records import no_progress
from failrank.workflows.ingest.demo import create_demo


def test_the_assets_fit_in_ten_megabytes():
    assert sum(file.stat().st_size for file in ASSETS.rglob("*") if file.is_file()) <= 10_000_000


def test_the_demo_never_writes_over_a_users_folder(tmp_path):
    (tmp_path / "fashion-mnist").mkdir()
    with pytest.raises(FailrankError, match="already exists"):
        create_demo(tmp_path, no_progress)
    assert (tmp_path / "fashion-mnist").is_dir()
