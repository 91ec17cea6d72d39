"""HTML fragments that a notebook displays. All text is escaped."""

from collections.abc import Sequence
from html import escape

import pandas as pd

_MAX_ROWS, _MAX_COLUMNS = 10, 14
_SYNTHETIC_WARNING = (
    "Synthetic. This comes from simulated phantom frames, or from a model trained on them. It says nothing "
    "about patients."
)
_WARNING_STYLE = "border-left: 4px solid #d99000; padding: .3rem .8rem"


def format_notebook_html(
    title: str, table: pd.DataFrame, warnings: Sequence[str] = (), *, synthetic: bool
) -> str:
    """Return a title, warnings and a table. MathJax ignores the fragment, so a `$` in an id stays text.

    Args:
        title: the heading.
        table: shown without its index, and abbreviated if it is large.
        warnings: paragraphs to highlight.
        synthetic: whether to mark the result as derived from phantom frames.
    """
    paragraphs = [_SYNTHETIC_WARNING] * synthetic + list(warnings)
    table_html = table.to_html(
        index=False, max_rows=_MAX_ROWS, max_cols=_MAX_COLUMNS, na_rep="", float_format="{:.3f}".format
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(title)}</strong></p>'
        + "".join(f'<p style="{_WARNING_STYLE}">{escape(text)}</p>' for text in paragraphs)
        + f"{table_html}</div>"
    )
