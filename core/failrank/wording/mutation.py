"""A mutation score in words."""

from failrank.ranking.mutation import MAX_CHANGED
from failrank.results import MutationFigures, MutationScore, Origin
from failrank.wording.common import counted

ABOUT = (
    "The mutation score tells how good your labeled images are as a test set. It does not judge the model. A mutant is "
    "the model with a few neurons damaged. A class catches a mutant if one of its labeled images fools the mutant but "
    "not the model. The score is the share of mutants that the average class catches."
)
SOURCES: dict[Origin, str] = {"pool": "your labels", "holdout": "the holdout", "train": "the training set"}
_CLASSES_NAMED = 5


def headline(result: MutationScore) -> str:
    return (
        f"The mutation score of {SOURCES[result['source']]} is {_percent(result['score'])} on version "
        f"{result['version']}. The images catch {result['killed']:,} of {counted(result['mutants'], 'mutant')}, "
        f"and the average mutant gets {_percent(result['error_rate'])} of them wrong."
    )


def findings(result: MutationScore) -> list[str]:
    lines = [
        f"Only images that the model gets right count: {result['right']:,} of {result['labeled']:,}. "
        f"The faults lie in {result['mutated_layers']:,} of its {counted(result['layers'], 'layer')}."
    ]
    if result["left_out"]:
        lines[0] += (
            f" Left out as too broken, for changing over {MAX_CHANGED:.0%} of predictions: {result['left_out']}."
        )
    classes = result["classes"]
    if untested := [each["name"] for each in classes if not each["right"]]:
        share = f"{len(untested):,} of {len(classes):,} classes"
        lines.append(f"No such image tests {share}: {_listed(untested)}. Each counts as 0 until one does.")
    tested = sorted((each for each in classes if each["right"]), key=lambda each: each["score"])
    if blunt := [each["name"] for each in tested if not each["score"]]:
        share = f"{len(blunt):,} of {len(classes):,} classes"
        lines.append(f"The images of {share} catch no mutant: {_listed(blunt)}. Close calls catch the most.")
    elif len(tested) > 1 and tested[0]["score"] < tested[-1]["score"]:
        weakest = [f"{each['name']} ({each['score']:.0%})" for each in tested[: min(3, len(tested) - 1)]]
        lines.append(f"Of the tested classes, these catch the fewest mutants: {', '.join(weakest)}.")
    return lines


def operator_rows(result: MutationScore) -> list[list[str]]:
    def row(name: str, figures: MutationFigures) -> list[str]:
        caught = f"{figures['killed']:,} of {figures['mutants']:,}"
        return [
            name.replace("_", " ").capitalize(),
            caught,
            _percent(figures["score"]),
            _percent(figures["error_rate"]),
        ]

    return [["Kind of fault", "Caught", "Score", "Error rate"], *(row(*each) for each in result["operators"].items())]


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _listed(names: list[str]) -> str:
    more = len(names) - _CLASSES_NAMED
    return ", ".join(names[:_CLASSES_NAMED]) + f" and {more:,} more" * (more > 0)
