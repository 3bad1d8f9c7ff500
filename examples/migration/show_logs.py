"""Loads the library that is built from solver.c, and shows its logs."""

import ctypes
import logging
import sys

import hybridlog  # noqa: F401

FORMAT = "%(name)s %(levelname)s %(filename)s:%(lineno)d %(message)s"

logging.basicConfig(stream=sys.stdout, level="INFO", format=FORMAT)
library = ctypes.CDLL(sys.argv[1])
library.solve(3)
logging.getLogger("solver").setLevel("WARNING")
library.solve(4)
