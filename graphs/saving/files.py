"""Save graphs to files and load them."""

import errno
import os
import shutil
import stat
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...blocks.settings import file_name
from ..engine.netlist import Netlist
from ..wiring import Wiring
from .reading import Kinds, Reader
from .writing import graph_text

MAX_BYTES = 32 * 2**20
_ANY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH

FitReader = Callable[[Any, dict[str, Any]], Any]
_FIT_READERS: list[FitReader] = []


class UnsavedIdentifierWarning(UserWarning):
    """A graph's file holds the taps of its attached identifiers, and not the identifiers."""


def save(graph: Wiring, path: str | os.PathLike[str], fit: dict[str, Any] | None = None) -> None:
    """Write the file of a graph, or of a fit whose model it is, after checking that it would load."""
    name = file_name(path, "path")
    try:
        identifiers = {name: it.identifier for name, it in Netlist(graph).attachments.items()}
        contents = graph_text(graph, fit).encode(errors="backslashreplace")
        _read(contents, Reader(identifiers))
    except ValueError as error:
        raise ValueError(f"cannot save {name}: {error}") from None
    if identifiers:
        warnings.warn(
            f"{name} holds the taps of the identifiers {list(identifiers)}, but not their settings or estimates. Give "
            "them to load(path, identifiers=), save an estimate with its own save, or save graph.detached()",
            UnsavedIdentifierWarning,
            stacklevel=3,
        )
    _replace(name, contents)


def read_file(path: str | os.PathLike[str], identifiers: Mapping[str, Any] | None, kinds: Kinds) -> Any:
    """The graph in a file, as one of these kinds, or the fit. `blocktap.graphs.load` describes it."""
    name = file_name(path, "path")
    if identifiers is not None and not isinstance(identifiers, Mapping):
        raise ValueError(f"identifiers must map names to identifiers, as {{'rls': RLS(8)}}, but got {identifiers!r}")
    with open(name, "rb") as file:
        contents = file.read(MAX_BYTES + 1)
    reader = Reader(identifiers or {}, kinds)
    try:
        graph = _read(contents, reader)
        result = graph if reader.fit is None else _as_fit(graph, reader.fit)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    if reader.absent:
        warnings.warn(
            f"{name} is loaded without identifiers that it had: {reader.remedy()}", UnsavedIdentifierWarning, 3
        )
    return result


def _as_fit(model: Wiring, fields: dict[str, Any]) -> Any:
    if not _FIT_READERS:
        raise ValueError("it holds a fit, which needs the identifiers: use `from blocktap.identifiers import load`")
    return _FIT_READERS[-1](model, fields)


def reads_fits(reader: FitReader) -> FitReader:
    """Have `load` make a fit from its model and its fields with this function. Graphs know no identifiers."""
    _FIT_READERS.append(reader)
    return reader


def _read(contents: bytes, reader: Reader) -> Wiring:
    if len(contents) > MAX_BYTES:
        raise ValueError(f"its size is limited to {MAX_BYTES // 2**20} MiB, and it is larger")
    try:
        text = contents.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"it is damaged, or is not JSON: byte {error.start} is not UTF-8 text") from None
    return reader.read(text)


def _replace(name: str, contents: bytes) -> None:
    """Write beside the file and rename, so that it is always either the old one or the whole new one."""
    target = Path(name).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot save {name}: it is a folder or a device, not a file")
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & _ANY_WRITE):
        raise PermissionError(errno.EACCES, "the file is read-only", name)  # renaming would not ask
    draft = target.with_name(f".blocktap-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
    finally:
        draft.unlink(missing_ok=True)
