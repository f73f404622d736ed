"""`failrank verify` on VNN-COMP 2021's mnistfc, checked against the competition's verdicts.

    python benchmarks/verification.py DATA [--networks '*x6*'] [--properties 'prop_1_*']

Each instance is a fresh command, and its time limit includes importing torch. A subset is checked only for
contradictions.
"""

import argparse
import csv
import json
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path

TARGET = 65


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--timeout", type=float, default=30)
    parser.add_argument("--networks", default="*", help="a pattern for the networks' file names")
    parser.add_argument("--properties", default="*", help="a pattern for the properties' file names")
    options = parser.parse_args()

    tally: Counter[tuple[str, str]] = Counter()
    contradictions = []
    longest = 0.0
    with tempfile.TemporaryDirectory() as temporary, tarfile.open(options.data / "mnistfc.tar.xz") as archive:
        archive.extractall(temporary, filter="data")
        folder = Path(temporary) / "mnistfc"
        rows = csv.DictReader((folder / "expected.csv").read_text().splitlines())
        expected = {(row["network"], row["property"]): row["verdict"] for row in rows}
        every = list(product(sorted(folder.glob("*.onnx")), sorted(folder.glob("*.vnnlib"))))
        chosen = [files for files in every if files[0].match(options.networks) and files[1].match(options.properties)]
        if not chosen:
            raise SystemExit("No instance matches these patterns")
        for files in chosen:
            known = expected.get((files[0].name, files[1].name), "not listed")
            command = [sys.executable, "-m", "failrank", "verify", *map(str, files), "--json"]
            started = time.monotonic()
            result = json.loads(subprocess.check_output([*command, "--timeout", str(options.timeout)]))
            seconds = time.monotonic() - started
            late = seconds > options.timeout and result["verdict"] != "unknown"
            tally[("unknown", "decided too late") if late else (result["verdict"], result["reason"])] += 1
            longest = max(longest, seconds)
            print(
                files[0].name,
                files[1].name,
                known,
                "→",
                result["verdict"],
                f"({result['reason']}, {seconds:.1f} s)",
                flush=True,
            )
            if {known, result["verdict"]} == {"holds", "violated"}:
                contradictions.append(files)
    for (verdict, reason), count in sorted(tally.items()):
        print(f"{count:3}  {verdict}: {reason}")
    decided = sum(count for (verdict, _), count in tally.items() if verdict != "unknown")
    print(f"Decided {decided} of {tally.total()}, with {len(contradictions)} contradictions. Longest: {longest:.1f} s.")
    if contradictions or (chosen == every and decided < TARGET):
        raise SystemExit(f"Missed: at least {TARGET} decided, and no contradiction")


if __name__ == "__main__":
    main()
