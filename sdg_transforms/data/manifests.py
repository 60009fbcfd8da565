"""Read manifests: tables of files in CSV, TSV or JSON Lines, with paths relative to them."""

import csv
import io
import itertools
import json
import re
import unicodedata
from pathlib import Path

from sdg_transforms._core.checks import MAX_MANIFEST_BYTES, check_bytes
from sdg_transforms._core.messages import name_some, unknown, warn_of_fit
from sdg_transforms.data.dataset import Columns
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
    "patient": "patient patientid subjectid participantid",
}
_NAMES = ("label", "domain", "patient")
#: The header, and each row's cells by its line number.
_Table = tuple[list[str], dict[int, dict[str, str]]]


def read_manifest(path: Path, columns: Columns | None = None, domains: bool = False) -> list[Entry]:
    columns = dict(columns or {}) | ({} if domains else {"domain": ""})
    if invalid := columns.keys() - _USUAL.keys():
        raise ValueError(unknown("kind of column", min(invalid), _USUAL))
    check_bytes(path, path.stat().st_size, MAX_MANIFEST_BYTES)
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
        is_json = path.suffix.lower() in (".jsonl", ".ndjson")
        header, rows = _json_table(lines, path) if is_json else _csv_table(lines, path, columns)
    except UnicodeDecodeError as error:
        raise ValueError(f"Cannot decode {path}. Save it as UTF-8 (Excel: CSV UTF-8).") from error
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}). Check its quotes.") from error
    names = {role: name for role in _USUAL if (name := _column(role, header, columns, path))}
    entries: dict[Path, Entry] = {}
    for number, row in rows.items():
        if any(row.values()):
            where = f"Line {number} of {path}"
            entry = _entry({role: row.get(name, "") for role, name in names.items()}, path, where)
            if entries.setdefault(entry.path, entry) != entry:
                raise ValueError(f"{where} lists {entry.path.name} again, differently. Keep one.")
    if not entries:
        raise ValueError(f"{path} lists no files.")
    _check_names(list(entries.values()), path)
    return list(entries.values())


def _json_table(lines: list[str], path: Path) -> _Table:
    rows = {}
    for number, line in enumerate(lines, 1):
        try:
            cells = json.loads(line.strip() or "{}").items()
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValueError(f"Line {number} of {path} is not one JSON object.") from error
        rows[number] = {key: "" if x is None else str(x).strip() for key, x in cells}
    return list(dict.fromkeys(name for row in rows.values() for name in row)), rows


def _csv_table(lines: list[str], path: Path, columns: Columns) -> _Table:
    """Parse CSV or TSV. The header is the first line that names a path column, after any title."""
    wanted = {_key(columns["path"])} if columns.get("path") else set(_USUAL["path"].split())
    for skipped, mark in itertools.product(range(20), ",\t;|"):
        reader = csv.reader(lines[skipped:], delimiter=mark, skipinitialspace=mark != "\t")
        header = [name.strip() for name in next(reader, [])]
        if wanted & set(map(_key, header)):
            break
    else:
        return [line.strip()[:200] for line in lines[:1]], {}
    rows = {}
    for cells in ([cell.strip() for cell in row] for row in reader):
        number = skipped + reader.line_num
        if any(cells[len(header) :]):
            fix = f"Quote cells that hold {mark!r}."
            raise ValueError(f"Line {number} of {path} has more cells than the header. {fix}")
        if cells != header:
            rows[number] = dict(zip(header, cells, strict=False))
    return header, rows


def _column(role: str, header: list[str], columns: Columns, path: Path) -> str | None:
    """Find the column for a `role`: the one that `columns` names, or else one of a usual name."""
    given, option = columns.get(role), f"--column {role}=NAME (columns= in Python)"
    usual = set(_USUAL[role].split()) - set(map(_key, columns.values()))
    wanted = usual if given is None else {_key(given)}
    found = [name for name in header if given != "" and _key(name) in wanted]
    if len(found) > 1:
        both = " and ".join(found)
        raise ValueError(f"The columns {both} of {path} could each be the {role}. Use {option}.")
    if given and not found:
        raise ValueError(unknown(f"column of {path}", given, header))
    if role == "path" and not found:
        raise ValueError(f"{path} has no column path among: {name_some(header)}. Use {option}.")
    return found[0] if found else None


def _entry(cells: dict[str, str], manifest: Path, where: str) -> Entry:
    split = SPLITS.get(cells.get("split", "").lower())
    optional = ("patient", "label", "mask") if split == "test" else ("patient",)
    for role, cell in cells.items():
        if not cell and role not in optional:
            fix = f"Fill it in, remove the line, or ignore the column with --column {role}=."
            raise ValueError(f"{where} has no {role}. {fix}")
    if "split" in cells and split is None:
        raise ValueError(f"{where}: {unknown('split', cells['split'], SPLITS)}")
    # A segmentation manifest may call its masks labels.
    if "mask" not in cells and modality_of(Path(cells.get("label", "")), arrays=True):
        cells["mask"] = cells.pop("label")
    label, domain, patient = (unicodedata.normalize("NFC", cells.get(x, "")) for x in _NAMES)
    label, patient = (re.sub(r"^(-?\d+)\.0+$", r"\1", x) for x in (label, patient))  # 7.0 is 7.
    file, mask = (manifest.parent / cells.get(x, "").replace("\\", "/") for x in ("path", "mask"))
    known_mask = mask if cells.get("mask") else None
    return Entry(file, label or None, domain or None, known_mask, split, patient or None)


def _check_names(entries: list[Entry], path: Path) -> None:
    """Refuse names that differ only in capitals, such as "Cat" and "cat". Report blank patients."""
    for role in _NAMES:
        seen: dict[str, str] = {}
        for name in sorted({getattr(entry, role) or "" for entry in entries}):
            if len(name) > 1 and (first := seen.setdefault(name.casefold(), name)) != name:
                raise ValueError(f"{path} has both {first!r} and {name!r}. Use one spelling.")
    if 0 < (blank := sum(not entry.patient for entry in entries)) < len(entries):
        warn_of_fit(f"{path} names no patient on {blank} line(s). Each counts as its own patient.")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
