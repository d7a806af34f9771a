"""The report stage: rewrite a reports folder's pages from the records in it."""

from pathlib import Path

from harness.files import write_atomically
from harness.matrix.cell import Plan
from harness.report.grid import Grid, build_grid
from harness.report.markdown import markdown_pages
from harness.report.parts import GENERATED
from harness.report.repro_page import page_name, repro_page, strongest_of_each
from harness.results.repro_record import ReproResult
from harness.results.store import Store


def write_reports(plan: Plan | None, store: Store) -> tuple[Grid | None, list[str]]:
    """Return the grid, and what is wrong with any record that had to be left out.

    With no plan there are no tables to write, only the repros' pages.
    """
    with store.locked():
        records = store.load()
        repros = strongest_of_each(records.of(ReproResult))
        pages = {page_name(record.repro): repro_page(record) for record in repros}
        grid = build_grid(plan, records) if plan else None
        pages |= markdown_pages(grid, repros) if grid else {}
        for name, content in pages.items():
            write_atomically(store.folder / name, content)
        for page in store.folder.glob("*.md") if grid else ():
            outdated = page.name not in pages and not page.name.startswith("repro-")
            if outdated and page.read_bytes().startswith(GENERATED.encode()):
                page.unlink()
    return grid, records.problems


def store_repro(record: ReproResult, store: Store, plan: Plan | None, replace_page: bool) -> Path:
    """Store a repro's outcome and return its page, which a stronger outcome may still hold."""
    page = store.folder / page_name(record.repro)
    if replace_page:
        write_atomically(page, repro_page(record))
    else:
        store.save(record)
        write_reports(plan, store)
    return page
