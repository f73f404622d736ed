"""Which of a project's rows each file is, judged by content."""

from collections import defaultdict
from collections.abc import Mapping, Sequence


def match_files(
    names: Sequence[str], digests: Sequence[str], files: Mapping[str, str], labeled: Sequence[bool]
) -> dict[str, int]:
    """The row of each file that the project knows. `files` gives each name's digest, and no row is used twice.

    Among rows of the same content, the one of the same path comes first, then that of the same file name.
    """
    matches: dict[str, int] = {}
    # Those still in the pool come before the retired ones, whose names begin with a slash.
    free = sorted(range(len(names)), key=lambda row: names[row].startswith("/"))
    for key in (str, lambda name: name.rpartition("/")[2], lambda name: ""):
        rows: dict[tuple[str, str], list[int]] = defaultdict(list)
        for row in reversed(free):
            rows[digests[row], key(names[row])].append(row)
        for name, digest in files.items():
            if name not in matches and (candidates := rows.get((digest, key(name)))):
                matches[name] = candidates.pop()
        taken = set(matches.values())
        free = [row for row in free if row not in taken]
    # Where one of two copies is deleted, the one that is left takes over a label that it lacks.
    bare = {digests[row]: name for name, row in matches.items() if not labeled[row]}
    for row in free:
        if labeled[row] and digests[row] in bare:
            matches[bare.pop(digests[row])] = row
    return matches
