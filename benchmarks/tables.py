"""Write the manual's and the README's tables, and its plot, from the committed results.

The function `name` replaces what stands between `<!-- name arguments -->` and `<!-- /name -->`.
"""

import argparse
import re
import sys
from pathlib import Path

import accuracy_tables
import crop_tables
import front_page
import nnunet_table
import regret_table
import scoreboard_tables
import speed_tables

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*/weights/*/README.md")]
TABLES = vars(accuracy_tables) | vars(speed_tables) | vars(front_page) | vars(regret_table)
TABLES |= vars(nnunet_table) | vars(crop_tables) | vars(scoreboard_tables)


def filled(page: str) -> str:
    def block(match: re.Match[str]) -> str:
        name, *arguments = match[1].split()
        return f"<!-- {match[1]} -->\n{TABLES[name](*arguments)}\n<!-- /{name} -->"

    return re.sub(r"<!-- (\w[\w -]*) -->.*?<!-- /\w+ -->", block, page, flags=re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a table is out of date")
    check = parser.parse_args().check
    for path in PAGES:
        page = path.read_text(encoding="utf-8")
        if not check:
            path.write_text(filled(page), encoding="utf-8")
        elif page != filled(page):
            sys.exit(f"The tables of {path} are out of date: run benchmarks/tables.py.")
    if not check:
        (ROOT / "docs/pictures/cost.png").write_bytes(front_page.cost_plot())


if __name__ == "__main__":
    main()
