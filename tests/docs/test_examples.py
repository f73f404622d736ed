"""Runs every `sh` and `python` block of the README and docs/, page by page and in order: `pytest tests/docs -k PAGE`.

The tutorial has its own test, on the demo. Each other page starts in a fresh folder of stand-ins, with no network:

    photos/                             200 images, 0000.jpg to 0199.jpg, of cat, dog, bird and fox in turn
    classes.txt, password.txt
    train/, holdout/                    a sub-folder for each class
    model.py:load, predictions.csv      a model that takes every fox for a cat, and its saved predictions
    new_model.py:load, new_predictions.csv      a better one
    labels.csv, truth.csv               the classes of the first 40 images, and of all
    metadata.csv                        the columns `camera` (A or B) and `taken` (a date)

The default encoder, the default text model, `facebook/dinov2-base` and `microsoft/resnet-50` are tiny models too.

The guides must work word for word. On any other page, `my-project` exists already, with the model,
train, holdout, metadata, labels and an answered audit. In Python, `project` is open on it, and `Project` must be
imported. Making a project there replaces one of the same name, so a page can show several ways.

A `failrank` line runs in this process and must exit with 0. It may set variables first, and end in `> FILE` or a pipe.
`export` and plain file tools (cat, cp, echo, head, ls, mkdir, mv, printf) run too. `serve` and `demo` do all but start
the server. `input()` answers "cat". Training and generation are cut short. The `failrank` lines
of a `yaml` block are parsed. Every block must name its language.

Comments, each on a line of its own, steer the test:

    <!-- not run: why -->           The next block's `failrank` lines are only parsed, or its Python only compiled.
    <!-- test: exit 3 -->           The last command of the next block exits with this code.
    <!-- test: output -->           Each line of the next `text` block is in the output of the block before.
                                    Numbers and spacing may differ, and `...` stands for anything.
    <!-- test: label 60 -->         Someone labels this many images in the app, in the project last named. Those that an
                                    audit waits for come first, all of them; otherwise a fifth are a new audit.
    <!-- test: finish -->           Someone answers all that Finish asks for.
    <!-- test: answers FILE -->     Someone writes item,label rows for the images that the block before has listed.
    <!-- test: run COMMAND -->      A command that the reader does not see, as for a button that they press.
"""

import os
import shutil
from unittest.mock import create_autospec, patch

import huggingface_hub.constants
import pytest
from PIL import Image

import stand_ins
from failrank import Project
from failrank.generation import plan as generation
from failrank.jobs import serving
from failrank.ranking import registry
from failrank.training.plan import Training
from failrank.workflows.retrain import robustness
from manual import PAGES, TUTORIAL, name_of
from page_runner import BrokenExampleError, Reader

MOST_STEPS = 5
MOST_SOURCES = 6
MOST_CALLS = 5
WITH_EXAMPLES = [page for page in PAGES if page != TUTORIAL and "```" in page.read_text(encoding="utf-8")]


def use_hub_cache(monkeypatch, cache):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("failrank.models.encoder._MAX_PATCHES", 2)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("manual")
    stand_ins.write_inputs(root / "inputs")
    stand_ins.write_hub_cache(root / "hub")
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_hub_cache(monkeypatch, root / "hub")
        monkeypatch.chdir(root / "inputs")
        given = {"train": "train", "holdout": "holdout", "labels": "labels.csv", "metadata": "metadata.csv"}
        project = Project.create("my-project", "photos", "model.py:load", classes="classes.txt", **given)
        project.label({item: stand_ins.TRUTH[item] for item in project.audit(24)})
    shutil.copytree(root / "inputs", root / "kept")
    return root


@pytest.fixture
def folder(originals, monkeypatch):
    """Every page has the same path, since the project knows where its files are."""
    path = originals / "inputs"
    shutil.rmtree(path)
    shutil.copytree(originals / "kept", path)
    monkeypatch.chdir(path)
    use_hub_cache(monkeypatch, originals / "hub")
    server = create_autospec(serving.Server, instance=True, port=8501, url="http://127.0.0.1:8501/", running=True)
    server.__enter__.return_value = server
    server.__exit__.return_value = False
    monkeypatch.setattr(serving, "serve", lambda *_: server)
    monkeypatch.setattr("failrank.cli.commands.run_server", lambda *_: None)
    monkeypatch.setattr("failrank.ui.shell.server._try_port", lambda *_: None)
    monkeypatch.setattr(Image.Image, "show", lambda *_: None)
    monkeypatch.setattr("builtins.input", lambda *_: stand_ins.CLASSES[0])
    with patch.dict(os.environ), patch.dict(registry._plugins._given), patch.dict(registry._plugins._guarded):
        yield path


def cut_work_short(monkeypatch):
    schedule = Training.schedule
    settle = generation.Generation.__post_init__

    def short_schedule(*arguments, **options):
        steps, batch = schedule(*arguments, **options)
        return min(steps, MOST_STEPS), batch

    def few_sources(plan):
        settle(plan)
        vars(plan).update(seeds=plan.seeds and min(plan.seeds, MOST_SOURCES), calls=min(plan.calls, MOST_CALLS))

    monkeypatch.setattr(Training, "schedule", short_schedule)
    monkeypatch.setattr(generation.Generation, "__post_init__", few_sources)
    for is_large in (False, True):
        monkeypatch.setitem(generation.DEFAULT_SOURCES, is_large, MOST_SOURCES)
        monkeypatch.setitem(robustness._SIZES, is_large, (4, 4))


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_page_runs(page, folder, monkeypatch):
    is_followed = page.parent.name == "guides"
    if is_followed:
        shutil.rmtree(folder / "my-project")
    cut_work_short(monkeypatch)
    Reader(page, starts_over=not is_followed).follow()


STATUS = "```sh\nfailrank status my-project\n```\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("```sh\n# First\nfailrank queue my-project \\\n  --most 3\n```", r"3: failrank queue (?s:.*)--most 3 \(see"),
        ("```sh\nfailrank status nowhere\n```", r"2: failrank status nowhere\n.*exit code is 1"),
        ("```python\nn = 3\nproject.next_items(n)\n```", r"3: project.next_items\(n\)\nAttributeError"),
        ("<!-- not run: slow -->\n```sh\nfailrank retrain p --epochs 3\n```", r"3: failrank retrain p --epochs"),
        ("<!-- not run: slow -->\n```python\nproject.queue(\n```", r"3: project.queue\(\nSyntaxError"),
        ("```yaml\n- run: failrank check p --strict\n```", r"2: - run: failrank check"),
        (f"{STATUS}<!-- test: output -->\n```text\nLabeled 9,999\nTagged 3\n```", r"7: Tagged 3"),
        (f"<!-- test: exit 3 -->\n{STATUS}", r"3: failrank status my-project\n.*exit code is 0"),
        ("```sh\nmake\n```", r"2: make\n.*not run"),
        ("```\nfailrank status my-project\n```", r"1: ```\n"),
        ("<!-- test: lable 3 -->", r"1: <!-- test: lable 3"),
    ],
    ids=["flag", "error", "method", "parsed", "compiled", "job", "output", "exit", "tool", "language", "comment"],
)
def test_a_wrong_example_fails_with_its_place(text, expected, folder):
    (page := folder / "page.md").write_text(text)
    with pytest.raises(BrokenExampleError, match=f"^page.md:{expected}"):
        Reader(page, starts_over=True).follow()
