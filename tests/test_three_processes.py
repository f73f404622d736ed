"""Three processes keep one project open and work on it at once, at random. A plain model says what each must see."""

import multiprocessing
import os
import random
from concurrent.futures import ProcessPoolExecutor

import pytest

from blind_task import CLASSES, draw, predictions, save
from other_process import act, figures, rows_of

PIXELS = draw(80, 3, seed=5)[0]
FIRST_IMAGES = 24
VERSIONS = 3
STEPS = 20
SEEDS = range(int(os.environ.get("FAILRANK_TEST_SEEDS", "2")))


class PlainModel:
    """A picture is an index into PIXELS. Labels and predictions belong to pictures, whatever their files' names."""

    def __init__(self, pool, labels, predicted):
        self.pool = pool
        self.labels = labels
        self.predicted = predicted
        self.version = 0
        self.files = {f"{picture:02}.png": picture for picture in range(FIRST_IMAGES)}

    def figures(self):
        labels = {name: self.labels[picture] for name, picture in self.files.items() if picture in self.labels}
        predicted = {name: self.predicted[self.version][picture] for name, picture in self.files.items()}
        failures = sum(label != predicted[name] for name, label in labels.items())
        return {
            "items": len(self.files),
            "version": self.version,
            "labeled": len(labels),
            "failures": failures,
            "unlabeled": len(self.files) - len(labels),
            "labels": labels,
            "queue": {name: guess for name, guess in predicted.items() if name not in labels},
            "export": {name: (label, predicted[name]) for name, label in labels.items()},
            "accuracy": pytest.approx(1 - failures / len(labels)) if len(labels) == len(self.files) else None,
        }

    def change_files(self, chance, step):
        """Remove one image, rename one, and bring in two that are new or were removed. Returns the names touched."""
        removed, renamed = chance.sample(sorted(self.files), 2)
        absent = sorted(set(range(FIRST_IMAGES + step + 2)) - set(self.files.values()))
        (self.pool / removed).unlink()
        del self.files[removed]
        (self.pool / renamed).rename(self.pool / f"moved-{step}.png")
        self.files[f"moved-{step}.png"] = self.files.pop(renamed)
        for picture in chance.sample(absent, 2):
            save(self.pool / f"new-{step}-{picture}.png", PIXELS[picture])
            self.files[f"new-{step}-{picture}.png"] = picture
        return {removed, renamed}


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    if os.name == "posix":
        context.set_forkserver_preload(["torch", "faiss", "failrank.project"])
    executors = [ProcessPoolExecutor(1, context) for _ in range(3)]
    yield executors
    for executor in executors:
        executor.shutdown()


@pytest.fixture
def start(task):
    """A project with two retrained versions, and the plain model of it."""
    pool = task.root / "few"
    for picture in range(FIRST_IMAGES):
        save(pool / f"{picture:02}.png", PIXELS[picture])
    project = task.project(labels=0, images=pool, embeddings=None, encoder="none")
    learned = {picture: CLASSES[picture % 3] for picture in range(9)}
    project.label({f"{picture:02}.png": label for picture, label in learned.items()})
    weights = [None, *(project.retrain(steps=steps, learning_rate=0.03)["weights"] for steps in (10, 40))]
    predicted = [[CLASSES[code] for code in predictions(task.module(file), PIXELS)] for file in weights]
    for later in predicted[1:]:
        later[: len(learned)] = predicted[0][: len(learned)]  # A version is not judged on what it has learned.
    assert predicted[0] != predicted[2]
    return project.path, PlainModel(pool, learned, predicted)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_work_from_three_processes_gives_the_figures_of_a_plain_model(tmp_path, processes, start, seed):
    path, model = start
    chance = random.Random(seed)
    for step in range(STEPS):
        verbs = chance.sample(
            ["label", "label", "import_labels", "sync", "promote", "export_labels", "delete_cache"], 3
        )
        before = model.figures()
        settled = set(model.files) - (model.change_files(chance, step) if "sync" in verbs else set())
        # Each process answers for other images, so that the order of the three cannot matter.
        free = chance.sample(sorted(settled), len(settled))
        calls = []
        for place, verb in enumerate(verbs):
            if verb in ("label", "import_labels"):
                answers = {name: chance.choice(CLASSES) for name in free[place::3][: chance.choice([2, 100])]}
                model.labels |= {model.files[name]: label for name, label in answers.items()}
                (file := tmp_path / f"in-{place}.csv").write_text("".join(f"{n},{a}\n" for n, a in answers.items()))
                calls.append((verb, answers if verb == "label" else file))
            elif verb == "promote":
                model.version = chance.randrange(VERSIONS)
                calls.append((verb, model.version))
            elif verb == "export_labels":
                calls.append((verb, tmp_path / f"during-{step}.csv"))
            else:
                calls.append((verb, chance.uniform(0, 0.15)) if verb == "delete_cache" else (verb,))

        running = [process.submit(act, path, *call) for process, call in zip(processes, calls, strict=True)]
        refusals = [(call, done.result()) for call, done in zip(calls, running, strict=True) if done.result()]
        for call, refusal in sorted(refusals, key=lambda each: each[0][0] != "sync"):
            # Only long work may give way, to other long work or to a cache that goes under it. Alone it succeeds.
            assert call[0] in ("sync", "promote"), (step, refusal)
            assert "delete_cache" in verbs or {"sync", "promote"} <= set(verbs), (step, refusal)
            assert processes[step % 3].submit(act, path, *call).result() is None, (step, call)

        after = model.figures()
        seen = [process.submit(figures, path, tmp_path / f"out-{n}.csv") for n, process in enumerate(processes)]
        assert [each.result() for each in seen] == [after] * 3, (step, calls)
        if "export_labels" in verbs:
            rows = rows_of(tmp_path / f"during-{step}.csv")
            assert rows.keys() >= before["labels"].keys() & after["labels"].keys(), (step, calls)
            for name, (label, _) in rows.items():
                assert label in (before["labels"].get(name), after["labels"].get(name)), (step, calls)
