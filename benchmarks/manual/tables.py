"""Write the manual's and the README's tables from the committed results.

The function `name` replaces what stands between `<!-- name arguments -->` and `<!-- /name -->`.
"""

import re

from benchmarks import ROOT
from benchmarks.manual import front_page, nnunet, reference, scoreboard, speed, views

PAGES = [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]
_MODULES = front_page, nnunet, scoreboard, reference, speed, views
_TABLES = {name: x for module in _MODULES for name, x in vars(module).items()}


def filled(page: str) -> str:
    def block(match: re.Match[str]) -> str:
        name, *arguments = match[1].split()
        return f"<!-- {match[1]} -->\n{_TABLES[name](*arguments)}\n<!-- /{name} -->"

    return re.sub(r"<!-- (\w[^>]*?) -->.*?<!-- /\w+ -->", block, page, flags=re.DOTALL)


def main() -> None:
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
