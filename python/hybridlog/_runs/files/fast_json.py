"""JSON, by msgspec. That does not build on free-threaded CPython 3.13, which gets a slower way."""

import json
import sys
from collections.abc import Callable
from typing import Any

decode: Callable[[bytes], Any]
encode: Callable[[object], bytes]
DecodeError: type[Exception]

if sys.version_info[:2] == (3, 13) and "t" in sys.abiflags:
    _encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    decode = lambda line: json.loads(line.decode())  # noqa: E731
    encode = lambda value: _encoder.encode(value).encode()  # noqa: E731
    DecodeError = ValueError
else:
    import msgspec

    decode = msgspec.json.Decoder().decode
    encode = msgspec.json.Encoder().encode
    DecodeError = msgspec.DecodeError
