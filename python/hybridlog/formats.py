"""Ready-made format strings for `logging.Formatter`."""

__all__ = ["BRACKETED", "PROCESS", "VERBOSE"]

BRACKETED = "[%(asctime)s][%(levelname)s][%(filename)s:%(lineno)d:%(funcName)s] %(message)s"
VERBOSE = (
    "%(name)s [%(levelname)s] %(asctime)s "
    "[File: %(filename)s Function: %(funcName)s at line %(lineno)d]  %(message)s"
)
PROCESS = (
    "%(asctime)s %(filename)s:%(lineno)s %(levelname)s "
    "p:%(processName)s t:%(threadName)s: %(message)s"
)
