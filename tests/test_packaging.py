import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from failrank.bundle import APP_ROOT


def test_the_wheel_holds_the_app_and_finds_it(tmp_path):
    (wheel,) = WheelBuilder(str(APP_ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = "from failrank.bundle import APP_ROOT; print(APP_ROOT)"
    root = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True).strip()
    assert root == str((tmp_path / "site/failrank/_app").resolve())
    for file in ("_app/app.py", "_app/pages/map.py", "_app/assets/demo/LICENSE", "ui/web/card.js"):
        assert (tmp_path / "site/failrank" / file).is_file()
    # The docs' pictures stay out.
    assert [file.name for file in (tmp_path / "site").rglob("*") if file.suffix in (".png", ".webp", ".jpg")] == []
    assert (tmp_path / "site/failrank/_app/assets/logo.svg").is_file()
    assert [file.name for file in (tmp_path / "site/failrank/ui/launcher").iterdir()] == ["launch.py"]
