"""What the headers promise at compile time."""

import importlib.util
import re
from pathlib import Path

import pytest
from harness import build_flags, extended, missing, require_program, run, run_script

STRICT = ("-DDEBUG", "-Wall", "-Wextra", "-Werror")
INCLUDE = "#include <hybridlog/hybridlog.h>\n"

EVERY_MACRO = """
#include <optional>
#include <string>
#include <vector>
#define ERROR 0
enum class Mode { kFast };
extern "C" void use_every_macro(int step) {
  const std::vector<long> shape{2, 3};
  const hybridlog::Logger attention = hybridlog::get_logger("myops.attention");
  hybridlog::LevelWatch watch;
  watch = attention.on_level_change([](hybridlog::Level) {});
  HYBRIDLOG_TRACE("no arguments");
  HYBRIDLOG_INFO("{} {:.2f} {} {}", step, 0.5, shape, std::string("text"),
                 hybridlog::field("mode", Mode::kFast));
  HYBRIDLOG_TO(attention, DEBUG, "tile {}", std::pair(std::optional(step), L"wide"));
  HYBRIDLOG_IF(DEBUG, std::optional(step), "step {}", step);
  HYBRIDLOG_AT(step % 2 != 0 ? hybridlog::Level::Debug : hybridlog::Level::Trace, "step {}", step);
  HYBRIDLOG_CHECK(step >= 0, "step {}", step);
  [](int number) {
    if (number >= 0) return number;
    HYBRIDLOG_FATAL("it needs no return value");
  }(step);
  HYBRIDLOG_ONCE(ERROR, "slow path");
  HYBRIDLOG_EVERY_N(DEBUG, 100, "batch {}", step);
  HYBRIDLOG_EVERY_SECONDS(DEBUG, 5.0, "batch {}", step);
  HYBRIDLOG_ON_RANK(DEBUG, 0, "only rank 0");
  if (step > 0) HYBRIDLOG_STREAM(DEBUG) << "tile " << step;
  else HYBRIDLOG_PRINTF(DEBUG, "tile %d", step);
  [&] { HYBRIDLOG_DEBUG("in a lambda {}", step); }();
  HYBRIDLOG_DEBUG(std::to_string(step));
  HYBRIDLOG_TIMED(DEBUG, "step {}", step);
  HYBRIDLOG_TIMED(DEBUG, "again");
  HYBRIDLOG_SCOPE(hybridlog::field("shape", shape)); HYBRIDLOG_SCOPE(hybridlog::field("a", 1));
  [scope = hybridlog::current_scope()] { HYBRIDLOG_SCOPE(scope, hybridlog::field("b", 2)); }();
}
"""


@pytest.fixture(params=["g++", extended("clang++")])
def compiler(request):
    return require_program(request.param)


@pytest.fixture
def check(tmp_path):
    """Compiles code as far as its errors, and returns them."""

    def check(code, *flags, compiler="c++", status=0):
        (tmp_path / "code.cpp").write_text(code)
        command = [compiler, "-std=c++17", "-fsyntax-only", *build_flags("--cflags"), *flags]
        return run([*command, "code.cpp"], cwd=tmp_path, status=status).stderr

    return check


def torch_flags():
    folder = Path(importlib.util.find_spec("torch").origin).parent
    return "-std=c++20", f"-isystem{folder / 'include'}"


@pytest.mark.parametrize("mode", ["-UHYBRIDLOG_OPTIONAL", "-DHYBRIDLOG_OPTIONAL"])
@pytest.mark.parametrize("standard", ["c++17", extended("c++20")])
def test_every_macro_compiles_without_a_warning(check, compiler, standard, mode):
    fussy = ("-Wpedantic", "-Wshadow", "-Wconversion", "-Wold-style-cast", "-Wundef", mode)
    assert not check(INCLUDE + EVERY_MACRO, f"-std={standard}", *STRICT, *fussy, compiler=compiler)


@pytest.mark.extended
@pytest.mark.parametrize("mode", ["-UHYBRIDLOG_OPTIONAL", "-DHYBRIDLOG_OPTIONAL"])
def test_header_compiles_without_exceptions_or_rtti(check, mode):
    assert not check(INCLUDE + EVERY_MACRO, mode, "-fno-exceptions", "-fno-rtti", *STRICT)


@pytest.mark.parametrize("c_compiler", ["gcc", extended("clang")])
def test_c_header_is_c99(tmp_path, c_compiler):
    (tmp_path / "code.c").write_text("""
        #include <hybridlog/c_api.h>
        void greet(void) {
          if (hybridlog_enabled("c", 20)) hybridlog_log("c", 20, __FILE__, 1, __func__, "hi", 2);
        }\n""")
    flags = ("-std=c99", "-pedantic-errors", "-fsyntax-only", *STRICT, *build_flags("--cflags"))
    assert not run([require_program(c_compiler), *flags, "code.c"], cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ('LOG_INFO("{} {}", 1)', "the number of arguments differs"),
        extended('LOG_INFO("{}", 1, 2)', "the number of arguments differs"),
        extended('LOG_INFO("{}", hybridlog::field("key", 1))', "the number of arguments differs"),
        extended(
            'HYBRIDLOG_TO(hybridlog::get_logger("a"), INFO, "{}")',
            "the number of arguments differs",
        ),
        ('LOG_INFO("{", 1)', "malformed format string"),
        ('struct Mute {} mute; LOG_INFO("{}", mute)', "give it an operator<<"),
        extended('HYBRIDLOG_SCOPE("layer", 3)', "HYBRIDLOG_SCOPE takes hybridlog::field"),
        extended('HYBRIDLOG_CHECK(true, "{", 1)', "malformed format"),
        extended('HYBRIDLOG_TIMED(INFO, "{}")', "the number of arguments differs"),
        extended('struct Mute {} mute; LOG_INFO("{}", std::pair(1, mute))', "or a format_as()"),
        extended('HYBRIDLOG_PRINTF(INFO, "%d", "text")', "-Werror=format"),
    ],
)
def test_wrong_call_is_a_compile_error(check, call, cause):
    assert cause in check(f"{INCLUDE}void f() {{ {call}; }}", "-Werror=format", status=1)


def test_a_run_time_format_with_arguments_is_a_short_error_with_the_remedy(check, compiler):
    code = f"{INCLUDE}void f(const char* format) {{ LOG_INFO(format, 1); }}"
    errors = check(code, compiler=compiler, status=1)
    assert "must be a string literal. Pass text" in errors
    assert len(errors.splitlines()) < 15


@pytest.mark.parametrize("optimization", [extended("-O0"), "-O2"])
def test_calls_below_the_minimum_level_leave_no_trace(tmp_path, compiler, optimization):
    (tmp_path / "code.cpp").write_text(f"""{INCLUDE}
        int secret_function();
        void f(int only_logged, hybridlog::Logger logger) {{
          LOG_DEBUG("secret {{}} {{}}", only_logged, secret_function());
          HYBRIDLOG_TO(logger, TRACE, "secret");
          HYBRIDLOG_EVERY_N(DEBUG, 2, "secret");
          HYBRIDLOG_IF(DEBUG, secret_function(), "secret");
          HYBRIDLOG_STREAM(DEBUG) << "secret";
          HYBRIDLOG_PRINTF(DEBUG, "secret");
          HYBRIDLOG_TIMED(DEBUG, "secret");
          LOG_INFO("this one stays");
        }}
    """)
    flags = ("-std=c++17", optimization, "-DHYBRIDLOG_MIN_LEVEL=20", *STRICT)
    run([compiler, *flags, *build_flags("--cflags"), "-c", "code.cpp"], cwd=tmp_path)
    compiled = (tmp_path / "code.o").read_bytes()
    assert b"this one stays" in compiled
    assert b"secret" not in compiled


def in_order(ours_first, theirs):
    return INCLUDE + theirs if ours_first else theirs + INCLUDE


both_orders = pytest.mark.parametrize("ours_first", [True, False], ids=["ours first", "ours last"])


@pytest.mark.extended
@both_orders
def test_syslogs_macros_keep_their_meaning(check, compiler, ours_first):
    theirs_in_use = """
        static_assert(LOG_WARNING == 4 && LOG_INFO == 6 && LOG_DEBUG == 7);
        void f() { syslog(LOG_INFO, "theirs"); LOG_ERROR("a name that syslog leaves free"); }
    """
    code = in_order(ours_first, "#include <syslog.h>\n") + theirs_in_use + EVERY_MACRO
    assert not check(code, *STRICT, compiler=compiler)


@pytest.mark.extended
@both_orders
def test_glogs_macros_keep_their_meaning(check, ours_first):
    glog = "#define GLOG_USE_GLOG_EXPORT\n#include <glog/logging.h>\n"
    if check(glog, "-E", "-o", "/dev/null", status=None):
        missing("glog")
    theirs_in_use = """
        void f() { LOG(INFO) << 1; LOG(ERROR) << 2; LOG_EVERY_N(WARNING, 3) << 3; CHECK(true); }
        static_assert(google::GLOG_INFO == 0);
    """
    assert not check(in_order(ours_first, glog) + theirs_in_use + EVERY_MACRO, *STRICT)


@pytest.mark.extended
@pytest.mark.torch
@both_orders
def test_torchs_macros_keep_their_meaning(check, ours_first):
    theirs_in_use = 'void f() { LOG(INFO) << 1; LOG(ERROR) << 2; VLOG(1) << 3; LOG_INFO("ours"); }'
    code = in_order(ours_first, "#include <c10/util/Logging.h>\n") + theirs_in_use + EVERY_MACRO
    assert not check(code, *STRICT, *torch_flags())


@pytest.mark.extended
@both_orders
def test_project_keeps_its_own_short_macros(check, ours_first):
    code = in_order(ours_first, "#define LOG_INFO(x) ((x) + 1)\n") + EVERY_MACRO
    code += "static_assert(LOG_INFO(1) == 2);\n#ifdef LOG_ERROR\n#error\n#endif\n"
    assert not check(code, "-DHYBRIDLOG_NO_SHORT_MACROS", *STRICT)


@pytest.mark.extended
@pytest.mark.torch
def test_tensor_without_the_torch_header_is_an_error_that_names_it(check):
    code = f"""{INCLUDE}#include <ATen/core/TensorBase.h>
        namespace at {{ std::ostream& operator<<(std::ostream&, const TensorBase&); }}
        namespace c10 {{
        struct IValue {{ friend std::ostream& operator<<(std::ostream&, const IValue&); }};
        }}
        void f(const at::TensorBase& tensor) {{ LOG_INFO("{{}}", tensor); }}
        void g(const at::TensorBase& tensor) {{ HYBRIDLOG_STREAM(INFO) << tensor; }}
        void f(const c10::IValue& value) {{ LOG_INFO("{{}}", value); }}
        void g(c10::ArrayRef<c10::IValue> stack) {{ HYBRIDLOG_STREAM(INFO) << stack; }}
    """
    errors = check(code, *torch_flags(), status=1)
    assert len(re.findall("error: .*#include <hybridlog/torch.h>", errors)) == 4


@pytest.mark.extended
@pytest.mark.parametrize(("standard", "is_optional"), [("c++17", False), ("c++20", True)])
def test_host_code_of_a_cuda_file_logs(tmp_path, standard, is_optional):
    kernel = "__global__ void fill(float* x) { x[threadIdx.x] = 1; }\n"
    (tmp_path / "code.cu").write_text(INCLUDE + kernel + EVERY_MACRO)
    nvcc = [require_program("nvcc"), f"-std={standard}", "-Werror=all-warnings", "-shared"]
    core = ["-DHYBRIDLOG_OPTIONAL"] if is_optional else build_flags("--libs")
    flags = ("-Xcompiler=-fPIC", *build_flags("--cflags"), *core)
    run([*nvcc, "code.cu", *flags, "-o", "code.so"], cwd=tmp_path, timeout=300)
    code = """
        import ctypes, logging, hybridlog
        logging.basicConfig(level=logging.INFO, format="%(filename)s %(funcName)s %(message)s")
        ctypes.CDLL("./code.so").use_every_macro(7)
    """
    assert run_script(tmp_path, code).stderr.splitlines() == [
        "code.cu use_every_macro 7 0.50 [2, 3] text",
        "code.cu use_every_macro slow path",
    ]


@pytest.mark.extended
@pytest.mark.parametrize("function", ["__global__", "__host__ __device__"])
def test_device_code_that_logs_is_an_error_that_says_why(tmp_path, function):
    (tmp_path / "code.cu").write_text(f"""{INCLUDE}
        {function} void step(int i) {{ LOG_INFO("step {{}}", i); }}
        {"" if function == "__global__" else "__global__ void kernel() { step(1); }"}
    """)
    # torch passes this flag, which lets device code call more than it otherwise could.
    nvcc = [require_program("nvcc"), "--expt-relaxed-constexpr", *build_flags("--cflags")]
    result = run([*nvcc, "-c", "code.cu"], cwd=tmp_path, status=None)
    assert result.returncode != 0
    errors = result.stdout + result.stderr
    assert "logging_works_in_host_code_only__put_this_call_under_ifndef_CUDA_ARCH" in errors
    assert "use_HYBRIDLOG_DEVICE_of_hybridlog_cuda_h" in errors
    assert "code.cu(3)" in errors and len(errors.splitlines()) < 15


@pytest.mark.extended
def test_a_kernel_that_checks_or_chooses_a_level_gets_the_same_error(tmp_path):
    (tmp_path / "code.cu").write_text(f"""{INCLUDE}
        __global__ void a(int i) {{ HYBRIDLOG_IF(INFO, i > 0, "step {{}}", i); }}
        __global__ void b(int i) {{ HYBRIDLOG_AT(i, "step {{}}", i); }}
        __global__ void c(int i) {{ HYBRIDLOG_CHECK(i > 0, "step {{}}", i); }}
        __global__ void d(int i) {{ HYBRIDLOG_FATAL("step {{}}", i); }}
    """)
    nvcc = [require_program("nvcc"), "--expt-relaxed-constexpr", *build_flags("--cflags")]
    result = run([*nvcc, "-ptx", "code.cu"], cwd=tmp_path, status=None)
    errors = r"code.cu\((\d)\): error: .*logging_works_in_host_code_only"
    assert re.findall(errors, result.stdout + result.stderr) == ["3", "4", "5", "6"]
