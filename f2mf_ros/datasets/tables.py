"""Annotations in CSV files, as scripts and spreadsheets save them."""

import csv
from collections.abc import Sequence
from pathlib import Path

from f2mf_ros.errors import F2MFError


def read_table(path: Path, *columns: str, optional: Sequence[str] = ()) -> list[list[str]]:
    """The named columns of each row that is not empty. Commas, semicolons or tabs may separate them.

    The `optional` columns come last, and are empty if the file lacks them.
    """
    try:
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip(",;\t ")]
        delimiter = max(",;\t", key="".join(lines[:1]).count)
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except (OSError, UnicodeError, csv.Error) as error:
        raise F2MFError(f"cannot read {path} as a CSV file in UTF-8: {error}") from error
    header = [name.lower() for row in rows[:1] for name in row]
    if missing := [name for name in columns if name not in header]:
        raise F2MFError(f"the first line of {path} must name the columns, and lacks: {', '.join(missing)}")
    for row in rows:
        if len(row) <= max(map(header.index, columns)) or any(row[len(header) :]):
            raise F2MFError(f"{path} has {len(header)} columns, but this row has {len(row)}: {delimiter.join(row)}")
    named = (dict(zip(header, row, strict=False)) for row in rows[1:])
    return [[row.get(name, "") for name in (*columns, *optional)] for row in named]
