"""The `classes` command."""

from argparse import Namespace

from failrank.cli.commands import Result
from failrank.errors import FailrankError
from failrank.files import user_path
from failrank.printable import printable, printable_lines
from failrank.project import Project
from failrank.results import ClassInfo
from failrank.wording.classes import change_line, removal_text
from failrank.wording.common import counted
from failrank.wording.finishing import removal_warning
from failrank.workspace import Workspace

_NO_CLASSES = "There are no classes yet. Add them while you label, or with `failrank classes PROJECT add NAME`."


def classes(options: Namespace) -> Result:
    project = Project.open(user_path(options.project), annotator=options.annotator)
    before = project.class_changes()
    match options.action:
        case None:
            return Result(listed := project.class_table(), _table(listed) if listed else _NO_CLASSES)
        case "log":
            return Result(before, printable_lines(map(change_line, before)) or "The classes have not been changed.")
        case "undo":
            undone = project.undo_class_change()
            text = f"Undone: {undone['change']}." if undone else "There is no change of classes to undo."
            return Result({"change": undone, "classes": project.classes}, printable(text))
    lines = _change(project, options)
    after = project.class_changes()
    change = after[0] if len(after) > len(before) else None
    lines.insert(0, f"{change['change']}." if change else "Nothing has changed.")
    return Result({"change": change, "classes": project.classes}, printable_lines(lines))


def _change(project: Project, options: Namespace) -> list[str]:
    """Returns what more there is to say."""
    match options.action:
        case "add":
            project.add_class(options.name, description=options.description, key=options.key)
        case "describe":
            project.describe_class(options.name, options.description, key=options.key)
        case "rename":
            project.rename_class(options.name, options.new)
        case "merge":
            project.merge_classes(options.names, options.into)
        case "remove":
            count = project.remove_class(options.name, dry_run=True)
            workspace = Workspace(user_path(options.project))
            by_machine = removal_warning(len(workspace.machine_labeled(workspace.class_code(options.name))))
            if (count or by_machine) and not options.yes:
                text = f"{removal_text(options.name, count)} {by_machine}".strip()
                raise FailrankError(f"{text} Give --yes to remove it.")
            if count := project.remove_class(options.name):
                return [f'Now "None of these classes": {counted(count, "label")}.']
    return []


def _table(listed: list[ClassInfo]) -> str:
    rows = [("Class", "Labels", "Key", "Description")]
    for each in listed:
        former = f"(was {', '.join(each['former_names'])})" if each["former_names"] else ""
        about = f"{each['description']} {former}".strip()
        rows.append((printable(each["name"]), f"{each['labels']:,}", each["key"].upper(), about))
    width = max(len(row[0]) for row in rows)
    return printable_lines(f"{name:{width}}  {count:>9}  {key:3}  {about}".rstrip() for name, count, key, about in rows)
