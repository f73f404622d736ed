"""What the default queue loses if a project has only each image's top class and confidence. Labeling is simulated."""

import argparse
from pathlib import Path

import pandas as pd

from failrank.formats.names import ItemMatcher
from failrank.formats.predictions.reading import read_predictions
from failrank.ranking.selector import Signals
from pools import load_pools
from ranking import LIVE_LABELS, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    print("| Pool | All probabilities | Top-1 and confidence | MaxP |\n|---|---|---|---|")
    for pool in (pool.live_part() for pool in load_pools(parser.parse_args().data)):
        log = pd.DataFrame({"prediction": pool.probs.argmax(axis=1), "confidence": pool.probs.max(axis=1)})
        classes = [str(code) for code in range(pool.probs.shape[1])]
        top = read_predictions(log, ItemMatcher([]), classes).matrix.values
        found = (
            run(selector, Signals.from_arrays(probs, pool.embeddings), pool.truth, LIVE_LABELS)[0][:LIVE_LABELS].sum()
            for selector, probs in (("failrank", pool.probs), ("failrank", top), ("maxp", top))
        )
        print(f"| {pool.name} | {' | '.join(map(str, found))} |", flush=True)


if __name__ == "__main__":
    main()
