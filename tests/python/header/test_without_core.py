"""A library with HYBRIDLOG_OPTIONAL says the same on stderr as it does through a core."""

import math
import pickle
import random
import re
import struct

import pytest
from harness import SOURCES, build_flags, missing, require_program, run, run_script

SCRIPT = r"""
import ctypes, logging, os, pickle, re, sys

class Show(logging.Handler):
    def emit(self, record):
        control = lambda match: f"\\x{ord(match[0]):02x}"
        text = re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", control, record.getMessage())
        os.write(2, f"[{record.levelname}][{record.name}][file:0] {text}\n".encode())

path, mode, code = sys.argv[1:]
if mode == "core":
    import hybridlog
    logging.root.addHandler(Show())
library = ctypes.CDLL(path)

def log_cases():
    for format, kind, whole, real, text, size in pickle.load(open("cases", "rb")):
        library.log_case(format.encode(), ctypes.c_size_t(len(format.encode())), kind.encode(),
                         ctypes.c_longlong(whole), ctypes.c_double(real), text, size)

exec(code)
"""
START = re.compile(r"^\[\w+\]\[(.*?)\]\[.*?:\d+\] ", re.MULTILINE)
CAUSE = re.compile(r"(?<=\[format error).*?(?=; values: )")

TYPES = {
    "dxXbBoc": ["int", "unsigned", "int128", "uint128", "ticks", "map", "tuple"],
    "sdx": ["bool"],
    "c?dx": ["char", "wide"],
    "p": ["pointer"],
    "fFeEgGaA": ["float", "double", "double", "long double", "complex", "seconds", "numbers"],
    "fg": ["variant", "joined", "none", "symbol"],
    "s?": ["text", "text", "texts", "verbatim"],
}
DEPTHS = {"numbers": 1, "texts": 1, "tuple": 1, "variant": 1, "map": 2}
CHARACTERS = [c.encode() for c in "aZ {\"'\\\n\t\x1b\x85é日😀"] + [b"\xff"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("without_core") / "library.so"
    flags = ("-std=c++17", "-shared", "-fPIC", *build_flags("--cflags"))
    run(["c++", *flags, SOURCES / "any_format.cpp", "-o", path], env={"LD_PRELOAD": ""})
    return path


@pytest.fixture
def lines(tmp_path, library):
    """Gives the logger and the text of each record."""

    def lines(code, mode="alone", **env):
        stderr = run_script(tmp_path, SCRIPT, library, mode, code, env=env).stderr
        _, *parts = START.split(stderr)  # the core begins with the settings that it ignores
        return [(name, text[:-1]) for name, text in zip(parts[::2], parts[1::2], strict=True)]

    return lines


def random_real(rng):
    edges = [0.0, 0.5, 2.5, 1e7, 1e16, 999999.5, 1e-4, 1e-5, 1e308, math.inf, math.nan]
    bits = struct.unpack("d", struct.pack("Q", rng.randrange(1 << 52, 0x7FF << 52)))[0]
    ordinary = rng.random() * 10 ** rng.randint(-8, 18)
    real = rng.choice([rng.choice(edges), bits, ordinary, rng.randrange(10**6) / 1000])
    return rng.choice([real, -real])


def random_spec(rng, types):
    def maybe(chance, *choices):
        return rng.choice(choices) if rng.random() < chance else ""

    # A flag or a type that does not fit is rare, but does come.
    flags = 0.3 if "d" in types or "f" in types else 0.03
    spec = maybe(0.4, *(fill + align for fill in ("", "*", "0", "é", ":", "<") for align in "<>^"))
    spec += maybe(flags, *"+- ") + maybe(flags, "#") + maybe(flags, "0")
    spec += maybe(0.5, *map(str, range(1, 25)), "{}", "{}") + maybe(0.005, "99999")
    precisions = (f".{digits}" for digits in (*range(20), "{}", "{}", ""))
    spec += maybe(0.5 if "f" in types or types == "s?" else 0.03, *precisions) + maybe(0.05, "L")
    return spec + (maybe(0.05, *"fdxsegpcbonaAEFGBX?q") or maybe(0.7, *types))


def random_case(rng):
    types, kind = rng.choice([(types, kind) for types in TYPES for kind in TYPES[types]])
    depth = DEPTHS.get(kind, 0) if rng.random() < 0.9 else rng.randrange(5)
    spec = ":".join([*(random_spec(rng, "n") for _ in range(depth)), random_spec(rng, types)])
    numbered = "{1}{0:" + spec.replace("{}", "{2}") + "}"
    format = rng.choices(["{}", "{{{:" + spec + "}}} é", numbered], [1, 7, 2])[0]
    if format.count("{}") > 2:  # more than there are arguments, which would not compile
        format = "{}"
    whole = rng.choice([0, -(2**63), 2**63 - 1, *[rng.getrandbits(rng.randint(1, 64))] * 9])
    text = b"".join(rng.choices(CHARACTERS, k=rng.randrange(8)))
    return format, kind, rng.choice([whole, -whole]), random_real(rng), text, rng.randint(-1, 12)


def assert_alike(cases, one, other):
    assert len(one) == len(other) == len(cases)
    texts = ([CAUSE.sub("", text) for _, text in each] for each in (one, other))
    assert [found for found in zip(cases, *texts, strict=True) if found[1] != found[2]][:10] == []


@pytest.mark.extended
def test_random_values_under_random_specs_read_as_the_cores_do(lines, tmp_path):
    rng = random.Random(1)
    cases = [random_case(rng) for _ in range(20_000)]
    cases += [("{}", "text", 0, 0, "é".encode() * 2**20, 0), ("a\0{}", "int", 0, 0, b"", 0)]
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    alone = lines("log_cases()")
    assert_alike(cases, alone, lines("log_cases()", "core"))
    assert 2_000 < sum("[format error" in text for _, text in alone) < 8_000


@pytest.mark.extended
def test_a_locale_with_a_decimal_comma_changes_no_number(lines, tmp_path):
    (tmp_path / "comma.txt").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    localedef = require_program("localedef")
    run([localedef, "-c", "-i", "./comma.txt", "./comma"], cwd=tmp_path, status=None)
    if not (tmp_path / "comma/LC_NUMERIC").exists():
        missing("locales")
    case = ("{0} {0:.2f} {0:e} {0:#g} {0:a}", "double", 0, 1.5, b"", 0)
    (tmp_path / "cases").write_bytes(pickle.dumps([case]))
    code = "import locale; locale.setlocale(locale.LC_NUMERIC, 'comma'); log_cases()"
    assert lines(code, LOCPATH=tmp_path)[0][1] == "1.5 1.50 1.500000e+00 1.50000 0x1.8p+0"


def test_specs_are_applied_and_fields_shown(lines):
    assert [text for _, text in lines("library.log_examples()")] == [
        "0x000000ff sk-1 +0.12     7",
        "loss {:d} at {} [format error: a spec does not fit its value; values: 0.5, 3]  step=1",
        r'saved 2  bytes=4096 loss=0.25 ok=true mode=fast path="a \"b\"" id="7" none=""'
        ' sizes="[2, 3]"',
    ]


@pytest.mark.parametrize(
    "setting",
    [
        "myops=DEBUG",
        "myops.kernels = info, my=DEBUG, myops.kernels.x=5",
        "DEBUG,myops=ERROR,other.a=INFO",
        "myops=INFO,myops.kernels=DEBUG,myops.kernels=NOTSET,root=40,other=loud",
        "NOTSET,other=30,=",
    ],
)
def test_each_logger_has_the_level_that_the_core_would_give_it(lines, setting):
    names = [b"", b"myops", b"myops2", b"myops.kernels.x", b"other", b"other.a.b"]
    code = f"os.environ.pop('HYBRIDLOG_LEVEL'); [*map(library.log_each_level, {names})]"
    with_core = lines(code, "core", HYBRIDLOG_LEVEL=setting)
    expected = [line for line in with_core if line[0] != "hybridlog"]
    assert lines(code, HYBRIDLOG_LEVEL=setting) == expected


@pytest.mark.parametrize(
    ("env", "rank"),
    [
        ({}, 0),
        ({"OMPI_COMM_WORLD_RANK": 3}, 3),
        ({"RANK": "two", "PMI_RANK": " 5 "}, 5),
        ({"SLURM_PROCID": 4}, 0),
        ({"SLURM_PROCID": 4, "SLURM_STEP_NUM_TASKS": 8}, 4),
        ({"NODE_RANK": 1, "LOCAL_RANK": 2, "WORLD_SIZE": 8}, 6),
    ],
)
def test_the_rank_comes_from_any_launcher(lines, env, rank):
    assert lines("library.log_rank()", **env) == [("myops.kernels", f"rank {rank}")]
