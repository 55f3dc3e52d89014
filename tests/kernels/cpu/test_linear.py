import pytest
import torch
from torch.testing import assert_close

from clearance_kernels.op import use_backend
from clearance_kernels.ops.linear import embedding, linear, pack
from tests.kernels.cpu.batches import inside_wider, ints

pytestmark = pytest.mark.usefixtures("variant")
DTYPES = [torch.bfloat16, torch.float16, torch.float32]


@pytest.mark.parametrize("dtype", DTYPES)
def test_linear_matches_float64_at_ragged_shapes(dtype):
    for rows, depth, width, has_bias in [
        (1, 1, 1, 0),
        (3, 70, 33, 1),
        (17, 129, 300, 1),
        (200, 40, 64, 0),
        (0, 8, 8, 0),
    ]:
        x, weight = inside_wider(rows, depth), torch.randn(width, depth).to(dtype)
        bias = torch.randn(width) if has_bias else None
        expected = x.double() @ weight.double().T + (bias if has_bias else 0)
        assert_close(linear(x, pack(weight, bias)).double(), expected, atol=3e-5, rtol=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_row_has_the_same_bits_in_any_batch_and_on_any_threads(dtype, set_threads):
    x, matrix = torch.randn(300, 67), pack(torch.randn(301, 67).to(dtype), torch.randn(301))
    whole = linear(x, matrix)
    for rows, threads in [*((rows, 1) for rows in range(1, 10)), (1, 2), (2, 3), (16, 2), (131, 3), (290, 2)]:
        set_threads(threads)
        assert torch.equal(linear(x[5 : 5 + rows], matrix), whole[5 : 5 + rows]), (rows, threads)


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_every_16_bit_value_widens_exactly(dtype):
    weight = torch.arange(-(2**15), 2**15).short().view(dtype).view(64, 1024)
    widened = embedding(ints(range(64)), pack(weight), torch.float32)
    assert_close(widened, weight.float(), atol=0, rtol=0, equal_nan=True)


def test_embedding_gives_zeros_for_the_rows_of_another_rank():
    weight, ids = torch.randn(37, 21), ints([9, 10, 46, 47, 30, 0])
    expected = embedding.reference(ids, pack.reference(weight), torch.float32, 10)
    assert torch.equal(embedding(ids, pack(weight), torch.float32, 10), expected)


def test_a_sliced_or_transposed_weight_packs_like_its_copy():
    for weight in torch.randn(40, 50)[3:, 7:30], torch.randn(23, 37).T:
        assert torch.equal(pack(weight).data, pack(weight.contiguous()).data)


def test_what_c_would_misread_is_refused():
    matrix = pack(torch.randn(8, 4))
    with pytest.raises(ValueError, match=r"x must have the shape \[2, 4\], not \[2, 5\]"):
        linear(torch.randn(2, 5), matrix)
    with pytest.raises(ValueError, match="contiguous last dimension"):
        linear(torch.randn(4, 2).T, matrix)
    with pytest.raises(TypeError, match=r"not torch\.int64"):
        embedding(torch.tensor([1]), matrix, torch.float32)
    with pytest.raises(TypeError, match=r"not torch\.float64"):
        pack(torch.randn(8, 4).double())
    with use_backend("TORCH"):
        foreign = pack(torch.randn(8, 4))
    with pytest.raises(ValueError, match="another backend"):
        linear(torch.randn(2, 4), foreign)
