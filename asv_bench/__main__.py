"""`python -m asv_bench [section ...]`: measure, print, and rewrite docs/performance.md.

Runs from a bare checkout. With no argument it measures the host, and a GPU if there is one.
"""

from __future__ import annotations

import argparse
import contextlib
import re
from pathlib import Path

from . import device, host
from .benchmarks.contenders import gpu_name
from .counts import counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="as the page's comments name them")
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    arguments = parser.parse_args()
    on_host, on_device = host.sections(arguments.docs), device.sections(arguments.docs)
    sections, card = on_host | on_device | {"counts": counts}, None
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no section {unknown}; choose from {[*sections]}")
    with contextlib.suppress(NotImplementedError):
        card = gpu_name()
    default = ["counts"] if card == "cudasim" else [*on_host, *(on_device if card else ())]

    page = arguments.docs / "performance.md"
    for name in arguments.sections or default:
        text = sections[name]()
        print(f"\n{name}\n\n{text}", flush=True)
        if page.exists() and not (card == "cudasim" and name != "counts"):
            old = f"(?<=<!-- {name} -->\n).*?(?=\n<!-- end -->)"
            page.write_text(re.sub(old, text, page.read_text(), count=1, flags=re.DOTALL))


main()
