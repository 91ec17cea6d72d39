"""Markdown for model cards."""

from collections.abc import Sequence


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a pipe table.

    Args:
        header: the column titles.
        rows: formatted cells, without pipe characters.
    """
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
