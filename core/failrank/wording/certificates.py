"""Certificates in words, for the page and the command line."""

from collections.abc import Sequence
from statistics import median

from failrank.results import Certificate, CertifyResult, InputRange, VerifyResult
from failrank.wording.cases import ORIGINS
from failrank.wording.common import counted

NORMS = {"linf": "L∞", "l2": "L2"}
_NOISES = {"uniform": "uniform noise within ±", "gaussian": "Gaussian noise with σ = "}
_VERDICTS = {"holds": "proved", "violated": "broken", "unknown": "undecided"}


def size_of(norm: str, size: float | None) -> str:
    if size is None:
        return "none found"
    return f"{255 * size:.3g}/255" if norm == "linf" else f"{size:.3g}"


def of_version(result: CertifyResult, version: int) -> list[Certificate]:
    return [entry for entry in result["images"] if entry["version"] == version]


def summary_of(result: CertifyResult, version: int) -> str:
    entries = of_version(result, version)
    norm = result["norm"]
    radius = median(entry["radius"] for entry in entries)
    attacks = [entry["attack"] for entry in entries if entry["attack"] is not None]
    text = (
        f"Version {version}, {counted(len(entries), 'image')} from {ORIGINS[result['source']]}, under {NORMS[norm]}: "
        f"the median certified radius is {size_of(norm, radius)}"
    )
    text += f", and the median of the smallest attacks {size_of(norm, median(attacks))}." if attacks else "."
    if result["epsilon"] is not None:
        counts = (f"{sum(entry['verdict'] == key for entry in entries):,} {word}" for key, word in _VERDICTS.items())
        text += f" At ε = {size_of(norm, result['epsilon'])}: {', '.join(counts)}."
    return text


def noise_of(result: CertifyResult, entry: Certificate) -> str:
    if result["noise"] is None:
        return ""
    return not_a_proof(result, f"{_NOISES[result['noise']]}{size_of('linf', entry['noise_level'])}")


def not_a_proof(result: CertifyResult, noise: str) -> str:
    chance = f"{100 * result['confidence']:.10g}%"
    return f"Not a proof: under {noise}, the prediction stays with a probability of at least {chance}."


def bracket_rows(result: CertifyResult, entries: Sequence[Certificate]) -> list[list[str]]:
    """A header, then one row an image."""
    header = ["Image", "Predicted", "Certified radius", "Smallest attack", "Gives"]
    header += ["At ε"] if result["epsilon"] is not None else []
    header += [f"{result['noise'].capitalize()} noise*"] if result["noise"] else []

    def row(entry: Certificate) -> list[str]:
        sizes = (size_of(result["norm"], size) for size in (entry["radius"], entry["attack"]))
        cells = [entry["item"], entry["predicted"], *sizes, entry["attacked"]]
        cells += [entry["verdict"]] if result["epsilon"] is not None else []
        cells += [size_of("linf", entry["noise_level"])] if result["noise"] else []
        return [cell or "-" for cell in cells]

    return [header, *map(row, entries)]


def verdict_text(result: VerifyResult) -> str:
    """Of `failrank verify`."""
    lines = [result["verdict"], f"{result['reason'][0].upper()}{result['reason'][1:]}, in {result['seconds']:.1f} s."]
    vectors = (("Counterexample", result["counterexample"], "X"), ("Its outputs", result.get("outputs"), "Y"))
    for title, values, letter in vectors:
        if values:
            more = f", and {len(values) - 10:,} more with --json" * (len(values) > 10)
            lines.append(
                f"{title}: {', '.join(f'{letter}_{i} = {value:.9g}' for i, value in enumerate(values[:10]))}{more}"
            )
    if ranges := result.get("ranges"):
        extent = "They cover every violation" if result["complete"] else "There may be more"
        lines.append(f"Every input violates it in {counted(len(ranges), 'range')}. {extent}.")
        lines += [f"  {_range_text(each)}" for each in ranges[:10]] + ["  --json lists the rest."] * (len(ranges) > 10)
    if (hull := result.get("hull")) and len(ranges or ()) > 1:
        lines.append(f"No violation lies outside: {_range_text(hull)}")
    return "\n".join(lines)


def _range_text(box: InputRange) -> str:
    def one(index: int, low: float | None, high: float | None) -> str:
        return "".join(
            [f"{low:.9g} <= " if low is not None else "", f"X_{index}", f" <= {high:.9g}" if high is not None else ""]
        )

    sides = enumerate(zip(box["lower"], box["upper"], strict=True))
    return ", ".join(one(index, *ends) for index, ends in sides if ends != (None, None)) or "any input"
