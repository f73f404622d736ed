"""The pages reach a project through the workspace alone. import-linter sees neither attributes nor single modules."""

import ast
from pathlib import Path

import failrank

SOURCES = {file: ast.parse(file.read_text()) for file in Path(failrank.__file__).with_name("ui").rglob("*.py")}


def found(kind):
    return [(file.name, node) for file, tree in SOURCES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def test_of_the_workflows_the_pages_import_only_the_requests():
    modules = {node.module for _, node in found(ast.ImportFrom) if node.module.startswith("failrank.workflows")}
    assert modules and [module for module in modules if not module.endswith(".request")] == []


def test_no_page_reaches_through_the_workspace_into_the_store_or_the_state():
    behind_the_door = {"folder", "log", "predictor", "on_demand", "audit_state"}
    assert [(name, node.lineno) for name, node in found(ast.Attribute) if node.attr in behind_the_door] == []
