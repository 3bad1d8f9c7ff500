"""Named handlers: a library logs to a name, and the site that runs it decides where that leads."""

import logging
import threading
from importlib.metadata import entry_points

from hybridlog import formats

_ENTRY_POINT_GROUP = "hybridlog.destinations"
_DEFAULT = "default"

_lock = threading.RLock()
_handlers: dict[str, logging.Handler] = {}
_destination_of: dict[logging.Logger, str] = {}


def register_destination(destination: str, handler: logging.Handler) -> None:
    """Sends `destination` to `handler`, for the loggers that were already handed out too."""
    _check_name("destination", destination)
    if not isinstance(handler, logging.Handler):
        raise TypeError(f"handler must be an instance of logging.Handler, got {handler!r}")
    with _lock:
        if handler.formatter is None:  # its own may be what masks a secret
            handler.setFormatter(logging.Formatter(formats.PROCESS))
        _handlers[destination] = handler
        for logger, its_destination in _destination_of.items():
            if its_destination == destination:
                logger.handlers = [handler]


def get_destination_logger(prefix: str, destination: str = _DEFAULT) -> logging.Logger:
    """Returns the logger `<prefix>-<handler's class name>`, which writes to `destination` only.

    If that logger leads to another destination, the name ends in `-<destination>`.
    """
    _check_name("prefix", prefix)
    _check_name("destination", destination)
    # Outside the lock: an entry point imports a module, which may itself wait for the lock.
    installed = None if destination in _handlers else _load_installed(destination)
    with _lock:
        if installed is not None and destination not in _handlers:
            register_destination(destination, installed)
        handler = _handlers[destination]
        logger = logging.getLogger(f"{prefix}-{type(handler).__name__}")
        while _destination_of.get(logger, destination) != destination:
            logger = logging.getLogger(f"{logger.name}-{destination}")
        _destination_of[logger] = destination
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
        logger.handlers = [handler]
    return logger


def _check_name(argument: str, name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{argument} must be a string, got {name!r}")
    if not name:
        raise ValueError(f"{argument} must not be empty")


def _load_installed(destination: str) -> logging.Handler:
    installed = entry_points(group=_ENTRY_POINT_GROUP)
    offers = {entry.value: entry for entry in installed.select(name=destination)}
    if not offers:
        if destination == _DEFAULT:
            return logging.NullHandler()
        known = ", ".join(sorted({_DEFAULT, *_handlers, *installed.names}))
        raise ValueError(
            f"unknown destination {destination!r}; the known ones are: {known}. "
            f"Add it with register_destination(), or an entry point in {_ENTRY_POINT_GROUP}."
        )
    if len(offers) > 1:
        raise RuntimeError(
            f"several packages offer destination {destination!r}: {', '.join(sorted(offers))}. "
            "Keep one installed, or choose with register_destination()."
        )
    (entry,) = offers.values()
    source = f"the entry point {entry.value} of destination {destination!r}"
    try:
        target = entry.load()
        handler = target() if callable(target) else target
    except Exception as error:
        raise RuntimeError(f"{source} failed: {error!r}") from error
    if not isinstance(handler, logging.Handler):
        raise TypeError(f"{source} must give a logging.Handler, but gave {handler!r}")
    return handler
