"""Spreadsheets: xlsx, xls and ods."""

from pathlib import Path

import fastexcel
import polars as pl

from event_log.readers.table import (
    HEADER_SEARCH_ROWS,
    PLACE,
    Header,
    Reading,
    Table,
    find_header,
    name_cells,
)
from shortlist.errors import ShortlistError


def read_workbook(path: Path, reading: Reading) -> list[Table]:
    """The sheet with the best header, and others with the same one, as when rows run over."""
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        names, wanted = workbook.sheet_names, reading.options.sheet
        if wanted is not None and wanted not in names:
            raise ShortlistError(
                f"{reading.name} has no sheet {wanted!r}: pass --sheet one of {', '.join(names)}."
            )
        grids = {
            name: workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in ([wanted] if wanted else names)
        }
    except fastexcel.FastExcelError:
        raise ShortlistError(
            f"{reading.name} is a zip file, or a damaged or locked workbook: unpack it, or save "
            "it again as xlsx or CSV."
        ) from None
    sheets = {}
    for name, sheet in grids.items():
        grid = pl.DataFrame([cells for cells in sheet.to_polars() if cells.count()])
        sheets[name] = grid, find_header(grid.head(HEADER_SEARCH_ROWS).rows(), reading)
    best = max((header for _, header in sheets.values()), key=lambda header: header.fit)
    chosen = [name for name, (_, header) in sheets.items() if header.names == best.names]
    others = ", ".join(name for name in sheets if name not in chosen)
    notes = [f"left out the sheet(s) {others}; --sheet picks one"] if others else []
    return [_table(f"{reading.name}, sheet {name}", *sheets[name], notes) for name in chosen]


def _table(name: str, grid: pl.DataFrame, header: Header, notes: list[str]) -> Table:
    rows = grid.with_row_index(PLACE, offset=1)[header.first_row :]
    return Table(
        name=name,
        columns=header.names,
        batches=lambda: iter([name_cells(rows, header.names, extra_is_fault=False)]),
        place="row",
        notes=notes + header.notes(),
    )
