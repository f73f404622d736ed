"""Finding the item behind the address that a Label Studio task has for its image."""

import re
from collections.abc import Mapping
from urllib.parse import unquote, unquote_plus

from failrank.formats.columns import ITEM_HEADERS
from failrank.formats.names import ItemMatcher, bare

LOCAL_FILES = "/data/local-files/?d="
_LOCAL = re.compile(r"(?:\w+://[^?]*?)?/data/local-files/?\?d=(.*)", re.DOTALL)
# An upload is stored under the project's number, with eight random digits before its name.
_UPLOAD = re.compile(r"(?:\w+://[^?]*?)?(?:/data/|/storage-data/uploaded/\?filepath=)upload/(?:\d+/)?([^/]+)")
_UPLOAD_PREFIX = re.compile(r"^([0-9a-f]{8}|[0-9a-f]{32})-")
_REMOTE = re.compile(r"\w+://[^/]*/.*", re.DOTALL)


def is_task_url(text: str) -> bool:
    return bool(_LOCAL.fullmatch(text) or _UPLOAD.fullmatch(text))


def find_image(data: Mapping[str, str], items: ItemMatcher) -> tuple[str, int | None]:
    """The value among a task's data that names its image, and that item. An export's own `item` comes first."""
    if (found := items.find_path(data.get("item", ""))) is not None:
        return data["item"], found
    addresses = [value for value in data.values() if is_task_url(value) or _REMOTE.fullmatch(value)]
    named = [value for header in ITEM_HEADERS for key, value in data.items() if value and bare(key) == header]
    values = addresses + named[:1] or [value for value in data.values() if "." in value]
    for value in values:
        if (found := _find(value, items)) is not None:
            return value, found
    return values[0] if values else "", None


def _find(address: str, items: ItemMatcher) -> int | None:
    if upload := _UPLOAD.fullmatch(address):
        return items.find_upload(_UPLOAD_PREFIX.sub("", unquote(upload[1])))
    if local := _LOCAL.fullmatch(address):
        spellings = [unquote(local[1]), unquote_plus(local[1]), local[1]]
    else:
        spellings = [address, unquote(address)]
    return next((found for path in spellings if (found := items.find(path)) is not None), None)
