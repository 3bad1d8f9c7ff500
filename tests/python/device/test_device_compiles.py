"""What nvcc and ptxas make of <hybridlog/cuda.h>. None of it needs a GPU."""

import re

import pytest
from cuda_page import save_example
from harness import ROOT, SOURCES, build_flags, build_library, require_program, run, run_script

pytestmark = pytest.mark.extended

CALLS = SOURCES / "device_calls.cu"
SM_80, SM_90A = "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90a,code=sm_90a"
STRICT = ("-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror")
AS_TORCH_DOES = (
    *("-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__"),
    *("-D__CUDA_NO_BFLOAT16_CONVERSIONS__", "--expt-relaxed-constexpr"),
)
NO_LOCAL_MEMORY = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"


@pytest.fixture
def nvcc(tmp_path):
    def nvcc(*words, status=0):
        command = [require_program("nvcc"), *build_flags("--cflags"), *words]
        result = run(command, cwd=tmp_path, timeout=300, status=status)
        return result.stdout + result.stderr

    return nvcc


def local_memory(report):
    return re.findall(r"\d+ bytes stack frame.*", report)


@pytest.mark.parametrize(
    "flags",
    [
        ("-std=c++17", *AS_TORCH_DOES),
        ("-std=c++20",),
        ("-std=c++17", "-DHYBRIDLOG_OPTIONAL"),
    ],
    ids=["c++17 as torch does", "c++20", "optional"],
)
def test_calls_need_no_stack_and_no_rdc_and_log_on_the_host_too(nvcc, tmp_path, flags):
    core = () if "-DHYBRIDLOG_OPTIONAL" in flags else build_flags("--libs")
    library = ("-shared", "-Xcompiler=-fPIC", "-Xlinker=--no-undefined", "-o", "calls.so")
    flags += (*STRICT, SM_80, SM_90A, "--extended-lambda", "-Xptxas=-v")
    report = nvcc(*flags, CALLS, *library, *core)
    assert local_memory(report) == [NO_LOCAL_MEMORY] * 12  # six kernels for each
    code = """
        import ctypes, logging, hybridlog
        logging.basicConfig(format="%(name)s %(filename)s %(funcName)s %(message)s")
        ctypes.CDLL("./calls.so").log_on_the_host()
    """
    # With CUDA's own runtime, which finds no GPU.
    result = run_script(tmp_path, code, env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.stderr == "kernels device_calls.cu anywhere anywhere 3\n"


def test_a_call_does_not_serialise_a_wgmma_loop_as_printf_does(nvcc):
    def report(statement):
        flags = ("-cubin", SM_90A, "-Xptxas=-v", f"-DREPORT={statement}")
        return nvcc(*flags, SOURCES / "wgmma_loop.cu")

    assert "C7510" in report("PRINTF")
    ours = report("LOG")
    assert "C7510" not in ours and "serialized" not in ours
    assert local_memory(ours) == [NO_LOCAL_MEMORY]


def kernels(tmp_path, *bodies):
    kernel = "__global__ void kernel{}(hybridlog::cuda::Logger log, int* x) {{ {}; }}\n"
    code = "".join(kernel.format(number, body) for number, body in enumerate(bodies))
    (tmp_path / "code.cu").write_text("#include <hybridlog/cuda.h>\n" + code)
    return "code.cu"


def test_a_wrong_call_is_a_compile_error_that_names_the_cause_and_the_line(nvcc, tmp_path):
    causes = {
        '"{} {}", 1': "the number of arguments differs",
        '"{}", 1, 2': "the number of arguments differs",
        '"{", 1': "malformed format string",
        "reinterpret_cast<const char*>(x), 1": "must be a string literal",
        '"{}", "text"': "Text belongs in the format",
        '"{}", log': "device code can log bool",
        f'"{"x" * 513}"': "at most 512 bytes",
        f'"{"{}" * 17}"{", 1" * 17}': "at most 16 arguments",
    }
    source = kernels(tmp_path, *(f"HYBRIDLOG_DEVICE(log, INFO, {call})" for call in causes))
    errors = nvcc("-ptx", SM_80, source, status=None).split(": error: ")[1:]
    for line, cause in enumerate(causes.values(), 2):
        assert any(cause in error and f"line {line} of code.cu" in error for error in errors), cause


def test_calls_below_the_minimum_level_leave_no_code(nvcc, tmp_path):
    source = kernels(
        tmp_path, *(f'HYBRIDLOG_DEVICE(log, {at}, "{{}}", *x)' for at in ("DEBUG", "INFO"))
    )
    nvcc("-ptx", SM_80, *STRICT, "-DHYBRIDLOG_MIN_LEVEL=20", source)
    _, debug, info = (tmp_path / "code.ptx").read_text().split(".entry")
    assert "ld." not in debug and "globaltimer" in info


def test_both_passes_give_a_lambda_the_same_captures(nvcc, tmp_path):
    (tmp_path / "code.cu").write_text("""
        #include <hybridlog/cuda.h>
        template <class Function> __global__ void run(Function function) { function(); }
        void launch(long size, hybridlog::cuda::Logger log) {
          run<<<1, 1>>>([=] __device__() { HYBRIDLOG_DEVICE(log, INFO, size); });
        }
    """)
    nvcc("-c", "--keep", "--extended-lambda", SM_80, "code.cu")
    assert "{} , log, size)" in (tmp_path / "code.cudafe1.cpp").read_text()
    # The device finds the levels at 28, where they are in the handle itself.
    assert re.search(r"v2.u32.*param_0\+24]|param_0\+28]", (tmp_path / "code.ptx").read_text())


def test_the_example_compiles(nvcc):
    assert nvcc("-c", *STRICT, *AS_TORCH_DOES, SM_90A, ROOT / "examples/cuda/kernels.cu") == ""


def test_a_call_leaves_the_benchmarks_kernel_its_full_occupancy(nvcc):
    source = ROOT / "benchmarks/native/gpu_kernels.cu"
    report = nvcc("-c", *STRICT, SM_80, SM_90A, "-Xptxas=-v", source)
    registers = [int(count) for count in re.findall(r"Used (\d+) registers", report)]
    assert len(registers) == 6 and max(registers) <= 65536 // 2048


def test_the_pages_example_builds_and_prints_its_line_with_host_threads(tmp_path):
    require_program("nvcc")
    (build, start), shown = save_example(tmp_path)
    run(["bash", "-ec", build.replace("-arch=native", SM_80)], cwd=tmp_path)
    launch = r"simulated::launch(\2, [&] { \1\3; });"
    code = re.sub(r"(\w+)<<<(.*)>>>(.*);", launch, (tmp_path / "check.cu").read_text())
    for cudas, ours in {
        "hybridlog/cuda.h": "simulated_gpu.h",
        "__global__": "",
        "blockIdx.x": "simulated::block",
        "blockDim.x": "64",
        "threadIdx.x": "simulated::lane",
    }.items():
        code = code.replace(cudas, ours)
    (tmp_path / "check.cpp").write_text('#line 1 "check.cu"\n' + code)
    build_library(tmp_path / "check.cpp", tmp_path / "check.so", f"-I{ROOT}/tests/simulated_gpu")
    assert run(["bash", "-ec", start], cwd=tmp_path).stderr.splitlines() == shown
