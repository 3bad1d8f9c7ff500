"""Projects copy the headers into their own trees, so each says under which licence it comes."""

from harness import ROOT


def test_every_shipped_header_starts_with_its_licence():
    headers = sorted((ROOT / "csrc/include").rglob("*.h"))
    assert ROOT / "csrc/include/hybridlog/hybridlog.h" in headers
    first_lines = {str(header): header.read_text().splitlines()[0] for header in headers}
    line = "SPDX-License-Identifier: Apache-2.0"
    assert [name for name, first in first_lines.items() if line not in first] == []
