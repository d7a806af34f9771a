"""Unpack a source distribution from the package index without running its build back end."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from unearth import PackageFinder


def fetch(requirement: str, sha256: str | None, scratch: Path) -> Path:
    indexes = f"{os.environ.get('PIP_INDEX_URL', '')} {os.environ.get('PIP_EXTRA_INDEX_URL', '')}"
    finder = PackageFinder(
        index_urls=indexes.split() if os.environ.get("PIP_INDEX_URL") else (),
        trusted_hosts=os.environ.get("PIP_TRUSTED_HOST", "").split(),
        no_binary=[":all:"],
        ignore_compatibility=True,
    )
    best = finder.find_best_match(requirement).best
    if best is None:
        raise LookupError("the index offers no such source distribution, or did not answer")
    hashes = {"sha256": [sha256]} if sha256 else None
    return finder.download_and_unpack(best.link, scratch / "unpacked", scratch, hashes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("destination", type=Path)
    parser.add_argument("requirement")
    parser.add_argument("--sha256")
    parser.add_argument("--subdirectory", default=".")
    parser.add_argument("--omit", action="append", default=[])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            tree = fetch(args.requirement, args.sha256, Path(scratch)) / args.subdirectory
        except Exception as error:  # unearth passes on its HTTP client's errors as they are
            sys.exit(f"cannot download {args.requirement}: {error}")
        for name in args.omit:
            shutil.rmtree(tree / name, ignore_errors=True)
        skip_git = shutil.ignore_patterns(".git")
        shutil.copytree(tree, args.destination, symlinks=True, ignore=skip_git, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
