"""Copies a run out of an archive or from a URL, through fsspec.

Only regular files are made, and only those that the readers open, since a run's folder may also
hold checkpoints.
"""

import errno
import io
import os
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import fsspec

from hybridlog._runs.files import names
from hybridlog._runs.text.humanize import counted
from hybridlog._runs.text.notes import InputError, Notes

_Listing = dict[str, dict[str, Any]]
# fsspec has no common key for a file's time.
_TIME_KEYS = ("mtime", "LastModified", "last_modified")
_ERRNOS: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}


def fetch(path: str, folder: Path, notes: Notes) -> Path:
    """Makes `folder`, and returns the path in it that stands for `path`."""
    notes.name_copy(folder, path.rstrip("/"))
    suffix = None
    try:
        folder.mkdir()
        if "://" in path:
            store, inner = fsspec.core.url_to_fs(path, skip_instance_cache=True)
        else:
            store, inner = fsspec.filesystem("file"), os.path.abspath(path)
        if suffix := names.archive_suffix(inner.partition("?")[0] if "://" in inner else inner):
            with store.open(inner, "rb") as file:
                return _copy_archive(file, suffix, folder, notes)
        if isinstance(store, fsspec.get_filesystem_class("file")):
            return Path(inner)
        return _copy_url(store, inner, folder, notes)
    except InputError:
        raise
    except Exception as error:  # each store and each compression has errors of its own
        raise _cannot_read(path, error, is_archive=bool(suffix)) from None


def _cannot_read(path: str, error: Exception, *, is_archive: bool) -> InputError:
    code = _ERRNOS.get(type(error)) or (error.errno if isinstance(error, OSError) else None)
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    if code == errno.ENOENT and " " not in cause:  # it is only the path
        cause = os.strerror(code)
    if is_archive and not code and _is_of_unpacking(error):
        return InputError(f"cannot read {path}: it is damaged, or not what its name says ({cause})")
    is_usage = isinstance(error, ImportError | ValueError)
    return InputError(f"cannot read {path}: {cause}", None if is_usage else code or errno.EIO)


def _is_of_unpacking(error: Exception) -> bool:
    modules = ("tarfile", "zipfile", "gzip", "zlib", "_lzma", "backports.zstd", "compression.zstd")
    return type(error) in (EOFError, OSError) or type(error).__module__ in modules


def _copy_url(store: Any, path: str, folder: Path, notes: Notes) -> Path:
    if store.isfile(path):
        copy = folder / _parts(path.partition("?")[0])[-1]
        notes.name_copy(copy, notes.with_users_paths(str(folder)))
        store.get_file(path, str(copy))
        _set_time(copy, store.info(path))
        return copy
    store.ls(path)  # `find` hides why it cannot list
    found = store.find(path, maxdepth=names.MAX_FOLDER_DEPTH + 1, withdirs=True, detail=True)
    return _copy_run(store, found, len(_parts(path)), folder)


def _copy_archive(file: Any, suffix: str, folder: Path, notes: Notes) -> Path:
    compression = names.ARCHIVES[suffix]
    if suffix == ".zip":
        archive = fsspec.filesystem("zip", fo=file)
        members = archive.zip.namelist()
    else:
        if compression == "zstd":
            _check_zstd_package()
        archive = fsspec.filesystem("tar", fo=file, compression=compression)
        members = archive.tar.getnames()
        _check_end_of_tar(archive)
    # In the archive's own order, since each step back in a packed tar inflates it anew.
    inside = (name.rstrip("/") for name in members if not name.startswith("/"))
    found = {name: info for name in inside if not (info := archive.info(name)).get("linkname")}
    if skipped := [name for name in names.of_a_run(members) if name not in found]:
        count = counted(len(skipped), "member")
        note = f"{folder}: skipped {count} with an absolute name or a link, such as {skipped[0]}"
        if not names.of_a_run(list(found)):
            raise InputError(f"{note}. Pack the files themselves, under relative names.")
        notes.add(note)
    return _copy_run(archive, found, 0, folder)


def _check_zstd_package() -> None:
    """fsspec also takes `zstandard`, with which it cannot go back in a tar."""
    unpack = fsspec.compression.compr.get("zstd")
    if unpack is None or not unpack(io.BytesIO()).seekable():
        raise ImportError("Install backports.zstd and a recent fsspec, or use Python 3.14.")


def _check_end_of_tar(archive: Any) -> None:
    """tarfile takes a bad header for the end, and gzip checks its sum only at its own."""
    archive.fo.seek(archive.tar.offset)
    padding = [not block.strip(b"\0") for block in iter(lambda: archive.fo.read(1 << 16), b"")]
    if not (padding and all(padding)):
        raise EOFError("it does not end after its last readable member")


def _copy_run(store: Any, found: _Listing, depth: int, folder: Path) -> Path:
    """`depth` is the number of parts that all the names begin with."""
    places = {name: folder.joinpath(*_parts(name)[depth:]) for name in found}
    files = [name for name, info in found.items() if info["type"] == "file"]
    wanted = {places[name]: name for name in names.of_a_run(files)}  # as in tar, the last counts
    # With no run, empty files let the search say what there is instead.
    for place in wanted or [places[name] for name in files[:100]]:
        place.parent.mkdir(parents=True, exist_ok=True)
        place.touch()
    if filled := {place: name for place, name in wanted.items() if found[name].get("size") != 0}:
        store.get(list(filled.values()), list(map(str, filled)))
    for name, place in places.items():
        # A folder's time makes its status files' times count, and a zip's times have no zone.
        if place in wanted or ("mtime" in found[name] and place.is_dir()):
            _set_time(place, found[name])
    # An archive may have its run further down than a folder is searched.
    return Path(os.path.commonpath([place.parent for place in wanted] or [folder]))


def _parts(name: str) -> list[str]:
    """Less those that would lead out of a folder."""
    return [part for part in name.split("/") if part not in ("", ".", "..")]


def _set_time(place: Path, info: dict[str, Any]) -> None:
    """The report goes by the files' age."""
    with suppress(ValueError, OverflowError):
        stamp = next(filter(None, map(info.get, _TIME_KEYS)), None)
        stamp = datetime(*info["date_time"]) if "date_time" in info else stamp
        seconds = stamp.timestamp() if isinstance(stamp, datetime) else stamp
        if isinstance(seconds, int | float) and seconds < time.time():
            os.utime(place, (seconds, seconds))
