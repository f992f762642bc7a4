"""Each operator, values and gradients, against a naive transcription of its equation."""

import itertools
import math

import pytest
import torch
import torchvision

from f2mf_ros.ops import deform, sampling
from f2mf_ros.ops.correlation import correlate
from f2mf_ros.ops.warp import warp_backward, warp_forward


def random(*shape, scale=1.0):
    return (scale * torch.randn(*shape, dtype=torch.float64)).requires_grad_()


def assert_same(ours, theirs, *inputs, tolerance=1e-9):
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)
    weights = torch.randn_like(theirs)
    gradients = (torch.autograd.grad((result * weights).sum(), inputs) for result in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=20 * tolerance, rtol=0)


def at(source, y, x):
    height, width = source.shape[-2:]
    return source[:, y, x] if 0 <= y < height and 0 <= x < width else 0 * source[:, 0, 0]


def bilinear(source, y, x):
    top, left = math.floor(y.item()), math.floor(x.item())
    corners = itertools.product((top, top + 1), (left, left + 1))
    return sum((1 - abs(y - row)) * (1 - abs(x - column)) * at(source, row, column) for row, column in corners)


def for_each_cell(like, value):
    batch, _, height, width = like.shape
    cells = [value(*index) for index in itertools.product(range(batch), range(height), range(width))]
    return torch.stack(cells).view(batch, height, width, -1).permute(0, 3, 1, 2)


@pytest.fixture(autouse=True, params=[0, 1])
def seed(request):
    torch.manual_seed(request.param)


@pytest.mark.parametrize(("window", "step", "width"), [(1, 1, 5), (3, 1, 5), (9, 1, 9), (3, 2, 11), (5, 3, 5)])
def test_correlation_is_equation_2(window, step, width):
    first, second = random(2, 3, 3, width), random(2, 3, 3, width)
    shifts = [(step * (u - window // 2), step * (v - window // 2)) for u in range(window) for v in range(window)]
    naive = for_each_cell(
        first, lambda b, y, x: torch.stack([first[b, :, y, x] @ at(second[b], y + u, x + v) for u, v in shifts])
    )
    assert_same(correlate(first, second, window, step), naive, first, second)


def test_backward_warp_is_equation_5():
    source, flow = random(2, 3, 4, 5), random(2, 2, 4, 5, scale=2)
    naive = for_each_cell(source, lambda b, y, x: bilinear(source[b], y + flow[b, 1, y, x], x + flow[b, 0, y, x]))
    assert_same(warp_backward(source, flow), naive, source, flow)


@pytest.mark.parametrize("channels", [3, 16])
def test_forward_warp_is_equations_8_to_10(channels):
    source, flow = random(2, channels, 4, 5), random(2, 2, 4, 5, scale=0.8)
    reached = torch.zeros(2, 1, 4, 5)

    def naive(b, y, x):
        cells = list(itertools.product(range(4), range(5)))
        kernel = [
            torch.exp(-((px + flow[b, 0, py, px] - x) ** 2 + (py + flow[b, 1, py, px] - y) ** 2) / 0.25)
            for py, px in cells
        ]
        reached[b, 0, y, x] = sum(kernel) > 0.05
        return sum(k * source[b, :, py, px] for k, (py, px) in zip(kernel, cells, strict=True)) / sum(kernel)

    dense = for_each_cell(source, naive)
    assert reached.mean() > 0.5
    assert_same(warp_forward(source, flow) * reached, dense * reached, source, flow, tolerance=1e-5)


def test_forward_warp_leaves_zero_where_nothing_lands():
    flow = torch.zeros(1, 2, 3, 8)
    flow[:, 0] = 4
    assert warp_forward(torch.ones(1, 1, 3, 8), flow)[0, 0, 1].tolist() == pytest.approx([0, 0, 0, 1, 1, 1, 1, 1])


def test_deformable_convolution_is_its_sum_over_moved_taps():
    source, offsets, weight = random(1, 2, 3, 4), random(1, 18, 3, 4, scale=1.5), random(3, 2, 3, 3)

    def naive(b, y, x):
        moves = offsets[b, :, y, x].view(3, 3, 2)
        taps = itertools.product(range(3), range(3))
        return sum(
            weight[:, :, i, j] @ bilinear(source[b], y + i - 1 + moves[i, j, 0], x + j - 1 + moves[i, j, 1])
            for i, j in taps
        )

    assert_same(deform.deform_conv2d(source, offsets, weight), for_each_cell(source, naive), source, offsets, weight)


@pytest.mark.parametrize("scale", [0.5, 20])
def test_deformable_convolution_matches_torchvision(scale):
    inputs = random(2, 5, 6, 7), random(2, 18, 6, 7, scale=scale), random(4, 5, 3, 3), random(4)
    assert_same(deform.deform_conv2d(*inputs), torchvision.ops.deform_conv2d(*inputs, padding=1), *inputs)


def test_the_order_that_cuda_uses_gives_the_same_convolution():
    source, offsets, weight = random(2, 5, 6, 7), random(2, 18, 6, 7, scale=2), random(4, 5, 3, 3)
    wanted = torchvision.ops.deform_conv2d(source, offsets, weight, padding=1)
    assert_same(deform.multiply_then_read(source, offsets, weight), wanted, source, offsets, weight)


def test_the_read_that_cuda_uses_equals_the_cpus():
    inputs = random(2, 5, 6, 7), random(2, 9, 4, scale=5), random(2, 9, 4, scale=5)
    assert_same(sampling.gather(*inputs), sampling.sample(*inputs).permute(0, 2, 3, 1), *inputs)


def test_a_new_deformable_layer_is_a_plain_convolution_whose_offsets_can_learn():
    layer, source = deform.DeformConv2d(3, 4), torch.randn(2, 3, 5, 6)
    torch.testing.assert_close(layer(source), torch.nn.functional.conv2d(source, layer.weight, layer.bias, padding=1))
    layer(source).square().sum().backward()
    assert layer.offsets.weight.grad.abs().max() > 0


@pytest.mark.parametrize("size", [(8, 14), (4, 7), (2, 3), (1, 1)])
def test_pooling_is_adaptive_average_pooling(size):
    source = random(2, 3, 7, 12)
    assert_same(sampling.pool(source, size), torch.nn.functional.adaptive_avg_pool2d(source, size), source)
