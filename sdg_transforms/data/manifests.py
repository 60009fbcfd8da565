"""Read manifests: tables of files in CSV, TSV or JSON Lines."""

import csv
import itertools
import json
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from sdg_transforms._core.limits import MAX_MANIFEST_BYTES, check_bytes
from sdg_transforms._core.messages import name_some, unknown, warn_of_fit
from sdg_transforms.data.folders import SPLITS, Entry, modality_of

MANIFEST_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
#: For each kind of column, the header names that are recognised without `--column`.
_USUAL = {
    "path": "path file filename filepath image imagepath imagefile img imgpath "
    "audio audiopath audiofilepath wav",
    "label": "label labels class classname category target",
    "domain": "domain site hospital center centre scanner camera device",
    "mask": "mask maskpath maskfile maskfilename seg segmentation",
    "split": "split subset",
    "patient": "patient patientid",
}
#: Maps path, label, domain, mask, split or patient to its column's name. "" ignores the column.
Columns = Mapping[str, str]
#: A line's number and its cells.
_Row = tuple[int, dict[str, str]]


def read_manifest(path: Path, columns: Columns | None = None, domains: bool = False) -> list[Entry]:
    """Read a CSV, TSV or JSON Lines table of files, whose paths are relative to its folder."""
    columns = dict(columns or {}) | ({} if domains else {"domain": ""})
    if invalid := columns.keys() - _USUAL.keys():
        raise ValueError(unknown("kind of column", min(invalid), _USUAL))
    rows = _rows(path, columns)
    header = list(dict.fromkeys(name for _, row in rows for name in row))
    names = {role: _column(role, header, columns, path) for role in _USUAL}
    entries: dict[Path, Entry] = {}
    for number, row in rows:
        where = f"Line {number} of {path}"
        entry = _entry(
            {role: row.get(name, "") for role, name in names.items() if name}, path, where
        )
        if entries.setdefault(entry.path, entry) != entry:
            raise ValueError(f"{where} lists {entry.path.name} again, differently. Keep one line.")
    _check_spelling(list(entries.values()), path)
    _check_patients(list(entries.values()), path)
    return list(entries.values())


def _rows(path: Path, columns: Columns) -> list[_Row]:
    check_bytes(path, path.stat().st_size, MAX_MANIFEST_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text. Save it as UTF-8: in Excel, as CSV UTF-8."
        ) from error
    is_json = path.suffix.lower() in (".jsonl", ".ndjson")
    rows = _json_rows(text, path) if is_json else _table_rows(text, path, columns)
    if not (rows := [(number, row) for number, row in rows if any(row.values())]):
        raise ValueError(f"{path} lists no files.")
    return rows


def _json_rows(text: str, path: Path) -> list[_Row]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            cells = json.loads(line.strip() or "{}").items()
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValueError(f"Line {number} of {path} is not one JSON object.") from error
        rows.append((number, {key: "" if x is None else str(x).strip() for key, x in cells}))
    return rows


def _table_rows(text: str, path: Path, columns: Columns) -> list[_Row]:
    """Parse CSV or TSV. The header is the first line that names a path column, after any title."""
    wanted = {_key(columns["path"])} if columns.get("path") else set(_USUAL["path"].split())
    lines = text.split("\n")
    for skipped, delimiter in itertools.product(range(min(len(lines), 20)), ",\t;|"):
        reader = csv.reader(
            (f"{x}\n" for x in lines[skipped:]),
            delimiter=delimiter,
            skipinitialspace=delimiter != "\t",
        )
        try:
            header = [name.strip() for name in next(reader)]
            if wanted & set(map(_key, header)):
                table = [
                    (skipped + reader.line_num, [x.strip() for x in cells]) for cells in reader
                ]
                break
        except csv.Error as error:
            raise ValueError(f"{path} is not a table ({error}). Check its quotes.") from error
    else:
        raise ValueError(_no_paths(path, [lines[0][:200]]))
    named = [_key(name) for name in header if name]
    if len(set(named)) < len(named):
        raise ValueError(f"{path} has two columns of one name: {name_some(header)}. Rename one.")
    for number, cells in table:
        if any(cells[len(header) :]):
            raise ValueError(
                f"Line {number} of {path} has more cells than the header. Quote cells that hold "
                f"{delimiter!r}."
            )
    return [(n, dict(zip(header, cells, strict=False))) for n, cells in table if cells != header]


def _column(role: str, header: list[str], columns: Columns, path: Path) -> str | None:
    if role in columns:
        found = [name for name in header if _key(name) == _key(columns[role])]
        if columns[role] and not found:
            raise ValueError(unknown(f"column of {path}", columns[role], header))
        return found[0] if columns[role] else None
    taken = set(map(_key, columns.values()))
    found = [name for name in header if _key(name) in set(_USUAL[role].split()) - taken]
    if role == "patient" and not found:
        others = {"subjectid", "participantid"} - taken
        found = [name for name in header if _key(name) in others][:1]
    if len(found) > 1:
        raise ValueError(
            f"The columns {' and '.join(found)} of {path} could each be the {role}. Choose with "
            f"--column {role}=NAME (columns= in Python)."
        )
    if role == "path" and not found:
        raise ValueError(_no_paths(path, header))
    return found[0] if found else None


def _no_paths(path: Path, header: list[str]) -> str:
    return (
        f"{path} has no column of paths among: {name_some(header)}. Call it path, or name it with "
        "--column path=NAME (columns= in Python)."
    )


def _entry(cells: dict[str, str], manifest: Path, where: str) -> Entry:
    split = SPLITS.get(cells.get("split", "").lower())
    optional = ("patient", "label", "mask") if split == "test" else ("patient",)
    if empty := [role for role, cell in cells.items() if not cell and role not in optional]:
        raise ValueError(
            f"{where} has no {empty[0]}. Fill it in, remove the line, or ignore the column with "
            f"--column {empty[0]}=."
        )
    if "split" in cells and split is None:
        raise ValueError(f"{where}: {unknown('split', cells['split'], SPLITS)}")
    # A segmentation manifest may call its masks labels.
    if "mask" not in cells and modality_of(Path(cells.get("label", "")), arrays=True):
        cells["mask"] = cells.pop("label")
    label, patient = (_name(cells.get(x, "")) for x in ("label", "patient"))
    domain = unicodedata.normalize("NFC", cells.get("domain", "")) or None
    file, mask = (manifest.parent / cells.get(x, "").replace("\\", "/") for x in ("path", "mask"))
    return Entry(file, label, domain, mask if cells.get("mask") else None, split, patient)


def _name(cell: str) -> str | None:
    """Normalise a label or patient id to Unicode NFC, or return None for an empty cell."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", cell)) or None


def _check_spelling(entries: list[Entry], path: Path) -> None:
    """Refuse labels, domains or patients that differ only in capitals, such as "Cat" and "cat"."""
    for role in ("label", "domain", "patient"):
        names = {getattr(x, role) for x in entries}
        seen: dict[str, str] = {}
        for name in sorted(x for x in names if x and len(x) > 1):
            if (first := seen.setdefault(name.casefold(), name)) != name:
                raise ValueError(
                    f"{path} has both {first!r} and {name!r}. Spell them alike, or further apart."
                )


def _check_patients(entries: list[Entry], path: Path) -> None:
    messages = []
    if any(x.patient for x in entries) and (blank := sum(not x.patient for x in entries)):
        messages.append(
            f"names no patient on {blank} line(s). Each counts as a patient of its own."
        )
    trained = {(x.domain, x.patient) for x in entries if x.patient and x.split == "train"}
    if both := {
        x.patient for x in entries if x.split != "train" and (x.domain, x.patient) in trained
    }:
        listed = name_some(sorted(map(str, both)), 5)
        messages.append(
            f"has patients both in train and in another split: {listed}. Move them to one."
        )
    for message in messages:
        warn_of_fit(f"{path} {message}")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
