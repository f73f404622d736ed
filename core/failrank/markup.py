"""Messages as HTML, for the pages and the report."""

import re
from html import escape

# Only the code that the product's own messages quote. Backticks in a user's file or class name stay as they are.
_CODE = re.compile(
    r"`((?:failrank|add-version|pip install|git lfs|hf auth|ray) [^`]+|--[a-z][^`]*|embed|names|model\.eval\(\))`"
)


def message_html(message: str) -> str:
    return _CODE.sub(r"<code>\1</code>", escape(message))
