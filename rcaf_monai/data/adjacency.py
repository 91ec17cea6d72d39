"""The natural order of ids. Without patient ids, adjacent files can be images of one patient."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Return the names in ascending order, with digits compared as numbers: `a9` precedes `a10`.

    Args:
        names: ids or file names.
    """
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda match: match[0].zfill(32), name), name))


def assign_blocks(groups: ArrayLike) -> NDArray[np.intp]:
    """Return a block index for each row: n groups form about 2√n blocks that are contiguous in natural order.

    A statistic that treats blocks as independent allows for one patient with several adjacent ids.

    Args:
        groups: each row's `Exam.group`, shape (row_count,).
    """
    names = [str(group) for group in np.asarray(groups)]
    ordered_names = sort_naturally(set(names))
    block_count = min(round(2 * len(ordered_names) ** 0.5), len(ordered_names))
    block_by_name = {
        name: rank * block_count // len(ordered_names) for rank, name in enumerate(ordered_names)
    }
    return np.array([block_by_name[name] for name in names], np.intp)
