"""Models given as `file.py:factory`."""

import importlib.util
import sys
import uuid
from pathlib import Path

from torch import nn

from failrank.errors import FailrankError, cause_of


def call_factory(file: Path, factory: str) -> nn.Module:
    """Run the file and return the module that its function builds."""
    if not file.is_file():
        raise FailrankError("no such file", path=file)
    spec = importlib.util.spec_from_file_location(f"failrank_user_{uuid.uuid4().hex}", file)
    if spec is None or spec.loader is None:
        raise FailrankError("not a Python file", path=file)
    source = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = source  # Dataclasses look their module up by name.
    sys.path.insert(0, str(file.parent))  # The file may import its siblings.
    try:
        spec.loader.exec_module(source)
        build = getattr(source, factory, None)
        if not callable(build):
            raise FailrankError(f"has no function named {factory!r}", path=file)
        module = build if isinstance(build, nn.Module) else build()
    except FailrankError:
        raise
    except (Exception, SystemExit) as error:
        raise FailrankError(f"{file}:{factory} raised {type(error).__name__}: {cause_of(error)}") from error
    finally:
        sys.path.remove(str(file.parent))
    if not isinstance(module, nn.Module):
        raise FailrankError(f"{file}:{factory} must return a torch module, not {type(module).__name__}")
    return module
