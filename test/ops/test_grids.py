import cv2
import numpy as np
import pytest
import torch

from f2mf_ros.ops.grids import cells_per_unit, centres, length, read, smooth, splat_bilinear
from f2mf_ros.ops.lucas_kanade import measure_flow


def uniform_flow(like, x, y):
    """So many cells, in the grids' units."""
    return (torch.tensor([x, y]).view(1, 2, 1, 1) / cells_per_unit(like)).expand(len(like), -1, *like.shape[-2:])


def test_reading_along_whole_cells_shifts_a_map():
    source = torch.randn(2, 3, 5, 8)
    flow = uniform_flow(source, 2.0, -1.0)
    torch.testing.assert_close(read(source, centres(source) + flow)[..., 1:, :-2], source[..., :-1, 2:])
    torch.testing.assert_close(length(flow), torch.full((2, 1, 5, 8), 5**0.5))


@pytest.mark.parametrize("size", [(6, 10), (3, 5), (1, 1)])
def test_smoothing_keeps_a_constant_up_to_the_border(size):
    torch.testing.assert_close(smooth(torch.full((2, 3, 6, 10), 7.0), 1.2, size), torch.full((2, 3, *size), 7.0))


def test_smoothing_is_gaussian():
    source = torch.rand(1, 1, 30, 40)
    expected = cv2.GaussianBlur(source[0, 0].numpy(), (9, 9), 1.5)
    np.testing.assert_allclose(smooth(source, 1.5)[0, 0, 5:-5, 5:-5], expected[5:-5, 5:-5], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_splatting_is_the_transpose_of_reading(seed):
    torch.manual_seed(seed)
    first, second, flow = torch.randn(2, 3, 6, 9), torch.randn(2, 3, 6, 9), 0.8 * torch.randn(2, 2, 6, 9)
    splatted, gathered = splat_bilinear(first, flow), read(second, centres(flow) + flow, "zeros")
    torch.testing.assert_close((splatted * second).sum((2, 3)), (first * gathered).sum((2, 3)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("wild", [float("nan"), float("inf"), -1e30])
def test_a_wild_flow_stays_within_the_splat_s_memory(wild):
    assert splat_bilinear(torch.ones(1, 1, 4, 4), torch.full((1, 2, 4, 4), wild)).isfinite().all()


@pytest.fixture(scope="module")
def texture():
    noise = np.random.default_rng(0).random((96, 160), np.float32)
    return sum(cv2.normalize(cv2.GaussianBlur(noise, (0, 0), s), None, 0, 1 / 3, cv2.NORM_MINMAX) for s in (1, 3, 8))


@pytest.mark.parametrize(("shift", "gain"), [((0.3, -0.2), 1), ((9, 4), 1), ((-3, 1.5), 0.6)])
def test_a_shift_is_measured_to_a_tenth_of_a_pixel_under_any_exposure(texture, shift, gain):
    matrix = np.float32([[1, 0, shift[0]], [0, 1, shift[1]]])
    later = gain * cv2.warpAffine(texture, matrix, (160, 96), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    pictures = torch.from_numpy(np.stack([texture, later]))[None]
    pixels = measure_flow(pictures)[0, 0, :2, 4:-4, 4:-4] * cells_per_unit(pictures)
    assert (pixels + torch.tensor(shift).view(2, 1, 1)).norm(dim=0).median() < 0.1


@pytest.mark.parametrize("contrast", [1, 0])
def test_equal_pictures_have_no_flow(texture, contrast):
    steps = measure_flow(contrast * torch.from_numpy(texture).expand(2, 3, -1, -1))
    assert steps.shape == (2, 2, 5, 24, 40)
    assert length(steps[:, 0, :2]).max() < 1e-3
