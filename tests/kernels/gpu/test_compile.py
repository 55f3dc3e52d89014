"""Every kernel compiles for an A100 and an H100, at real shapes. FP8 products take an L4 for the A100."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import pytest

pytestmark = pytest.mark.xdist_group("triton-compile")

# An A100 has 163 KiB, but sm_86 and sm_89 get the same code and have only 99.
SHARED_BYTES = {80: 99 * 1024, 89: 99 * 1024, 90: 227 * 1024}
# The sums of its 64 rows take half of an H100's registers, so a few values wait out its loop on the stack.
SPILLED_BYTES = {"latent_attention_kernel": 96}


def run_without_interpreter(root, *arguments):
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    return subprocess.check_output([sys.executable, "-m", *arguments], env=environment, cwd=root, text=True)


@pytest.fixture(scope="module")
def report(pytestconfig):
    return json.loads(run_without_interpreter(pytestconfig.rootpath, "tests.kernels.gpu.compile_all", "--json"))


def failing(report, fails):
    return [(kernel["case"], kernel["name"], kernel["capability"]) for kernel in report["compiled"] if fails(kernel)]


def of_qwen3(report, capability):
    return [each for each in report["compiled"] if (each["case"], each["capability"]) == ("qwen3_8b", capability)]


@pytest.mark.parametrize("capabilities", [(80, 89), (90,)], ids=str)
def test_every_kernel_has_a_case(report, capabilities):
    compiled = {kernel["name"] for kernel in report["compiled"] if kernel["capability"] in capabilities}
    assert compiled == set(report["defined"])


def test_no_kernel_spills(report):
    assert not failing(report, lambda kernel: kernel["spilled_bytes"] > SPILLED_BYTES.get(kernel["name"], 0))


def test_shared_memory_fits(report):
    assert not failing(report, lambda kernel: kernel["shared_bytes"] > SHARED_BYTES[kernel["capability"]])


def test_a_new_batch_shape_compiles_nothing_new(report):
    variants = Counter(kernel["name"] for kernel in of_qwen3(report, 90))
    assert variants.pop("rms_norm_kernel") == 2  # with a residual, and for heads
    assert variants.pop("paged_attention_kernel") == variants.pop("merge_splits_kernel") == 2  # decode, and prefill
    assert set(variants.values()) == {1}


@pytest.mark.parametrize(("capability", "instruction"), [(80, "mma.sync"), (90, "wgmma")])
def test_attention_uses_tensor_cores_and_asynchronous_loads(report, capability, instruction):
    decode, prefill = (each["ptx"] for each in of_qwen3(report, capability) if each["name"] == "paged_attention_kernel")
    assert instruction in prefill and "mma" in decode
    assert "cp.async.cg" in prefill and "cp.async.cg" in decode  # the form that moves 16 bytes at once


@pytest.mark.parametrize(("capability", "instruction"), [(89, "mma.sync"), (90, "wgmma.mma_async")])
def test_fp8_activations_are_multiplied_by_fp8_instructions_alone(report, capability, instruction):
    kernels = [
        each for each in report["compiled"] if (each["case"], each["capability"]) == ("fp8_products", capability)
    ]
    products = [kernel for kernel in kernels if kernel["name"].endswith("linear_kernel")]
    assert Counter(kernel["name"] for kernel in products) == {"fp8_linear_kernel": 3, "grouped_linear_kernel": 1}
    for kernel in products:
        (used,) = set(re.findall(r"(?:mma\.sync|wgmma\.mma_async)\S*", kernel["ptx"]))
        assert used.startswith(instruction) and ".f32.e4m3.e4m3" in used
        assert "cp.async.cg" in kernel["ptx"]


def test_fp8_weights_alone_are_widened_by_an_instruction_where_there_is_one(report):
    kernels = [
        each for each in report["compiled"] if (each["case"], each["name"]) == ("deepseek_v32", "fp8_linear_kernel")
    ]
    assert {(each["capability"], "f16x2.e4m3x2" in each["ptx"]) for each in kernels} == {(80, False), (90, True)}
    assert not any("e4m3.e4m3" in each["ptx"] for each in kernels)


@pytest.mark.parametrize("name", ["latent_attention_kernel", "prepare_chunks_kernel", "scan_chunks_kernel"])
def test_prompts_of_other_architectures_use_an_h100s_own_instructions(report, name):
    assert any("wgmma" in kernel["ptx"] for kernel in report["compiled"] if kernel["name"] == name)


def test_integer_products_load_ahead_and_convert_no_integer(report):
    kernels = [kernel for kernel in report["compiled"] if re.fullmatch("int_.*linear_kernel", kernel["name"])]
    assert kernels
    for kernel in kernels:
        assert "mma" in kernel["ptx"] and "cp.async.cg" in kernel["ptx"]
        assert not re.search(r"cvt\.rn\.b?f(16|32)\.[su]\d", kernel["ptx"])


def test_integer_weights_reach_tensor_cores_without_a_trip_through_shared_memory(report):
    """One wrong term in `read_step` has Triton store each decoded tile there, between its products."""
    for kernel in report["compiled"]:
        if re.fullmatch("int_.*linear_kernel", kernel["name"]):
            ptx = kernel["ptx"]
            products = [found.start() for found in re.finditer(r"mma\.sync|wgmma\.mma_async", ptx)]
            assert not re.search(r"st\.shared|stmatrix", ptx[products[0] : products[-1]])


def test_encoder_attention_loads_whole_vectors_of_narrow_heads(report):
    kernels = [kernel for kernel in report["compiled"] if kernel["name"] == "packed_attention_kernel"]
    assert kernels and all("cp.async.cg" in kernel["ptx"] for kernel in kernels)


def test_the_installation_check_passes(pytestconfig):
    assert "for sm_90" in run_without_interpreter(pytestconfig.rootpath, "clearance_kernels.gpu.compile")
