"""MLPerf events. Stands in for `mlperf_logging.mllog`, and writes the same lines."""

from hybridlog.mllog import constants, mllog
from hybridlog.mllog._shared import config, get_mllogger, mllogger
from hybridlog.mllog.mllog import MLLogger

__all__ = ["MLLogger", "config", "constants", "get_mllogger", "mllog", "mllogger"]
