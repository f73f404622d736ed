"""The demo from its making to a sync, with the app's first page, a worker and TestRank on the way."""

import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from streamlit.testing.v1 import AppTest

from app_server import with_map
from failrank import Project
from failrank.bundle import APP_ROOT
from failrank.jobs import tasks
from failrank.records import no_progress
from failrank.workflows.ingest.demo import create_demo
from failrank.workflows.ingest.request import SyncRequest
from failrank.workspace import Workspace

path = Path(sys.argv[1])
create_demo(path, no_progress)
project = with_map(Project.open(path))
truth = dict(csv.reader((path / "fashion-mnist/truth.csv").read_text().splitlines()))
project.label({entry.item: truth[entry.item] for entry in project.queue(200)})
assert len(project.queue(5, "testrank")) == 5
assert not AppTest.from_file(APP_ROOT / "app.py", default_timeout=60).run().exception

Image.new("L", (28, 28), 99).save(path / "fashion-mnist/pool/new.png")
width = np.load(path / "inputs/embeddings.npy").shape[1]
np.save(path / "new.npy", np.ones((1, width)))
status = Workspace(path).start(tasks.SYNC, SyncRequest(embeddings=str(path / "new.npy"))).wait()
assert status.state == "done", status
assert "new.png" in project.items
