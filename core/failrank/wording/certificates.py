"""Certificates in words, for the page and the command line."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from statistics import median

from failrank.results import Certificate, CertifyResult, InputRange, SampledBound, Sampling, VerifyResult
from failrank.wording.cases import ORIGINS
from failrank.wording.common import counted

NORMS = {"linf": "L∞", "l2": "L2"}
UNITS = {
    "linf": "The size of a change is the most that it moves any colour value: 1/255 is one step of an 8-bit image.",
    "l2": "The size of a change is the root of its summed squares, for colour values from 0 to 1.",
}
VERDICTS = {"holds": "proved", "violated": "broken", "unknown": "undecided"}
_NOISES = {"uniform": "uniform noise within ±", "gaussian": "Gaussian noise with σ = "}


def size_of(norm: str, size: float) -> str:
    return f"{255 * size:.3g}/255" if norm == "linf" else f"{size:.3g}"


def radius_of(norm: str, entry: Certificate) -> str:
    return "no proof" if entry["radius"] is None else size_of(norm, entry["radius"])


def attack_of(norm: str, entry: Certificate) -> str:
    if entry["attack"] is not None:
        return size_of(norm, entry["attack"])
    reach = entry["searched_up_to"]
    return "none found" if reach is None else f"none found up to {size_of(norm, reach)}"


def of_version(result: CertifyResult, version: int) -> list[Certificate]:
    return [entry for entry in result["images"] if entry["version"] == version]


def summary_of(result: CertifyResult, version: int) -> str:
    entries = of_version(result, version)
    norm = result["norm"]
    radii = [entry["radius"] for entry in entries if entry["radius"] is not None]
    attacks = [entry["attack"] for entry in entries if entry["attack"] is not None]
    typical = "the median" if len(entries) > 1 else "the"
    proved = f"{typical} certified radius is {size_of(norm, median(radii))}" if radii else "there is no proof"
    attacked = "no attack was found"
    if attacks:
        attacked = f"{typical} smallest attack is {size_of(norm, median(attacks))}"
        attacked += f" (none was found for {len(entries) - len(attacks):,})" * (len(attacks) < len(entries))
    images = f"{counted(len(entries), 'image')} from {ORIGINS[result['source']]}"
    sentences = [f"Version {version}, {images}, under {NORMS[norm]}: {proved}, and {attacked}."]
    if result["epsilon"] is not None:
        counts = (f"{sum(entry['verdict'] == key for entry in entries):,} {word}" for key, word in VERDICTS.items())
        sentences.append(f"At ε = {size_of(norm, result['epsilon'])}: {', '.join(counts)}.")
    if no_proof := entries[0]["no_proof"]:
        sentences += [no_proof, "So smaller attacks may exist." if attacks else "So an attack may still exist."]
    if blind := sum(entry["search"] == "scores" and entry["attack"] is not None for entry in entries):
        sentences.append(
            f"For {counted(blind, 'image')} the search had no gradients to follow, which makes it much weaker."
        )
    return " ".join(sentences)


def noise_of(result: CertifyResult, entry: Certificate) -> str:
    if result["noise"] is None or entry["noise_level"] is None:
        return ""
    return not_a_proof(result, f"{_NOISES[result['noise']]}{size_of('linf', entry['noise_level'])}")


def not_a_proof(result: CertifyResult, noise: str) -> str:
    chance = _percent(result["confidence"])
    return f"Not a proof: under {noise}, the prediction stays with a probability of at least {chance}."


def changes_of(sampling: Sampling) -> str:
    if sampling["kind"] == "transformations":
        return f"a random one of Stress's transformations at severity {sampling['strength']:g}"
    return f"{_NOISES[sampling['kind']]}{size_of('linf', sampling['strength'])}"


def sampling_text(sampling: Sampling) -> str:
    return (
        f"Statistical bound, not a proof: each image was tried {counted(sampling['samples'], 'time')} under "
        f"{changes_of(sampling)}. The exact (Clopper–Pearson) interval is for the chance that this changes its "
        "prediction. It says nothing of an attack."
    )


def sampled_text(sampling: Sampling, bound: SampledBound) -> str:
    return (
        f"{_count_of(bound)} samples under {changes_of(sampling)} changed the prediction. "
        f"The true rate is {interval_of(bound)}, with {_percent(sampling['confidence'])} confidence."
    )


def interval_of(bound: SampledBound) -> str:
    """Both ends are rounded outwards, so that the words claim no more than the figures."""
    ends = ((bound["low"], ROUND_FLOOR), (bound["high"], ROUND_CEILING))
    return " to ".join(f"{Context(3, way).create_decimal(repr(100 * end)).normalize():f}%" for end, way in ends)


def _count_of(bound: SampledBound) -> str:
    return f"{bound['changed']:,} of {bound['samples']:,}"


def _percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def bracket_rows(result: CertifyResult, entries: Sequence[Certificate]) -> list[list[str]]:
    """A header, then one row an image."""
    norm = result["norm"]
    noise = entries[0]["noise_level"] is not None and result["noise"]
    header = ["Image", "Predicted", "Certified radius", "Smallest attack", "Gives"]
    header += ["At ε"] if result["epsilon"] is not None else []
    header += [f"{noise.capitalize()} noise*"] if noise else []

    def row(entry: Certificate) -> list[str]:
        cells = [entry["item"], entry["predicted"], radius_of(norm, entry), attack_of(norm, entry)]
        cells += [entry["attacked"] or "-"]
        cells += [VERDICTS[entry["verdict"]]] if entry["verdict"] else []
        cells += [] if entry["noise_level"] is None else [size_of("linf", entry["noise_level"])]
        return cells

    return [header, *map(row, entries)]


def sampled_rows(sampling: Sampling, entries: Sequence[Certificate]) -> list[list[str]]:
    header = ["Image", "Changed", f"True rate, with {_percent(sampling['confidence'])} confidence"]
    rows = ([entry["item"], _count_of(bound), interval_of(bound)] for entry in entries if (bound := entry["sampled"]))
    return [header, *rows]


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
