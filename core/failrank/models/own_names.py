"""Class names as a model's own files hold them."""

from collections.abc import Mapping


def listed_names(names: object) -> list[str] | None:
    """From a list, or a dict from each index to its name or the reverse. Anything else gives None."""
    if isinstance(names, Mapping):
        forward = {str(index): name for index, name in names.items()}
        backward = {str(index): name for name, index in names.items()}
        indices = [str(index) for index in range(len(names))]
        table = next((each for each in (forward, backward) if each.keys() == set(indices)), None)
        names = table and [table[index] for index in indices]
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | int) for name in names):
        return None
    return [str(name) for name in names] if names and all(str(name).strip() for name in names) else None
