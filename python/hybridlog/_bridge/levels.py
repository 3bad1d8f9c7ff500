"""The levels that come from outside Python: HYBRIDLOG_LEVEL, and `Logger::set_level`."""

from __future__ import annotations

import logging

from hybridlog import _native
from hybridlog._bridge import context, mirror
from hybridlog._bridge.mirror_lock import mirror_lock


def apply_environment() -> list[str]:
    """Sets the levels in HYBRIDLOG_LEVEL, and returns the names of their loggers."""
    levels = context.read_environment()
    later = _native.native_levels()
    for name, level in levels:
        if (name or "root") not in later:
            logging.getLogger(name).setLevel(level)
    return [name for name, _ in levels]


def follow_native() -> None:
    """Until this is done, the core holds on to those levels, whatever else it is told."""
    loggers = {name: logging.getLogger(name) for name in _native.native_levels()}
    with mirror_lock:  # so that a later setLevel() comes wholly before, or after
        for name, level in _native.native_levels().items():
            if logger := loggers.get(name):
                vars(logger)["level"] = level
                mirror.has_root_level |= logger is logging.root
                _native.forget_native_level(name, level)
                mirror.push_logger(logger)
    logging.root.manager._clear_cache()  # type: ignore[attr-defined]


def show_without_handlers(names: list[str]) -> None:
    """Lowers `logging.lastResort` for these loggers. A real handler would disarm basicConfig()."""
    last_resort = logging.lastResort
    if not names or last_resort is None:
        return
    trees = [logging.Filter("" if name == "root" else name) for name in names]
    threshold = last_resort.level
    last_resort.addFilter(
        lambda record: record.levelno >= threshold or any(tree.filter(record) for tree in trees)
    )
    last_resort.setLevel(logging.NOTSET)
