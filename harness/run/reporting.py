"""The report stage: rewrite a reports folder's pages from the records in it."""

from harness.files import write_atomically
from harness.matrix.cell import Plan
from harness.report.grid import Grid, build_grid
from harness.report.markdown import markdown_pages
from harness.report.parts import GENERATED
from harness.results.store import Store


def write_reports(plan: Plan, store: Store) -> tuple[Grid, list[str]]:
    """Return the grid, and what is wrong with any record that had to be left out."""
    with store.locked():
        records = store.load()
        grid = build_grid(plan, records)
        pages = markdown_pages(grid)
        for name, content in pages.items():
            write_atomically(store.folder / name, content)
        for page in store.folder.glob("*.md"):
            if page.name not in pages and page.read_bytes().startswith(GENERATED.encode()):
                page.unlink()
    return grid, records.problems
