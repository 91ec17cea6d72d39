"""Print pip constraints that pin each requirement of `pyproject.toml` to its lower bound."""

import re
import tomllib
from itertools import chain
from pathlib import Path

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


def print_lower_bounds() -> None:
    """Print `name==version` for each requirement `name>=version`, including those of the extras."""
    project = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
    for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
        if match := re.match(r"([\w.-]+).*>=([\w.]+)", requirement):
            print(f"{match[1]}=={match[2]}")


if __name__ == "__main__":
    print_lower_bounds()
