"""Makes a published asv site self-contained: its page loads scripts from three CDNs."""

from __future__ import annotations

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

# For each npm package, its files by the name that asv's page asks for.
PACKAGES = {
    "jquery@3.3.1": {"jquery-3.3.1.min.js": "dist/jquery.min.js"},
    "flot@0.8.3": {
        f"jquery.flot{part}.min.js": f"jquery.flot{part}.js"
        for part in ("", ".time", ".selection", ".categories")
    },
    "flot-orderbars@1.0.0": {"jquery.flot.orderBars.js": "js/jquery.flot.orderBars.js"},
    "stupid-table-plugin@1.1.3": {"stupidtable.min.js": "stupidtable.min.js"},
    "blueimp-md5@2.19.0": {"md5.min.js": "js/md5.min.js"},
    "bootstrap@3.1.1": {
        "bootstrap.min.js": "dist/js/bootstrap.min.js",
        "bootstrap.min.css": "dist/css/bootstrap.min.css",
        "../fonts/glyphicons-halflings-regular.woff": "fonts/glyphicons-halflings-regular.woff",
    },
}
REMOTE_TAG = re.compile(r'<(?:script|link)\b[^>]*?(?:src|href)="(https?://[^"]*)"[^>]*>')


def _archive(downloads: Path, package: str) -> Path:
    return downloads / f"{package.replace('@', '-')}.tgz"


def fetch(downloads: Path) -> None:
    """Downloads what is not there yet. `npm pack` checks each digest and runs no script."""
    missing = [package for package in PACKAGES if not _archive(downloads, package).exists()]
    if not missing:
        return
    if not (npm := shutil.which("npm")):
        raise FileNotFoundError("npm is not installed")
    downloads.mkdir(parents=True, exist_ok=True)
    command = [npm, "pack", "--loglevel=error", "--ignore-scripts", *missing]
    subprocess.run(command, cwd=downloads, check=True, stdout=subprocess.DEVNULL)


def embed(downloads: Path, site: Path) -> None:
    vendor = site / "vendor"
    for package, files in PACKAGES.items():
        with tarfile.open(_archive(downloads, package)) as archive:
            for name, member in files.items():
                target = (vendor / name).resolve()
                target.parent.mkdir(exist_ok=True)
                packed = archive.extractfile(f"package/{member}")
                assert packed, f"{member} is not a file"
                target.write_bytes(packed.read())

    def local(tag: re.Match[str]) -> str:
        name = tag[1].rpartition("/")[2]
        if not (vendor / name).exists():
            raise FileNotFoundError(f"asv's page needs {tag[1]}, which {__file__} does not list")
        # The digests are of the CDNs' own minified builds.
        plain = re.sub(r' (integrity|crossorigin)="[^"]*"', "", tag[0])
        return plain.replace(tag[1], f"vendor/{name}")

    for page in site.glob("*.html"):
        page.write_text(REMOTE_TAG.sub(local, page.read_text("utf-8")), "utf-8")
