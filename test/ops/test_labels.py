import torch
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.ops import labels
from f2mf_ros.ops.labels import ArgmaxOnGpu, argmax, favoured
from f2mf_ros.ops.sampling import upsample


@given(
    st.integers(0, 999),
    st.tuples(st.integers(1, 12), st.integers(1, 12)),
    st.tuples(st.integers(1, 90), st.integers(1, 90)),
)
def test_the_sparse_argmax_picks_the_largest_upsampled_logit(seed, coarse, size):
    torch.manual_seed(seed)
    logits = upsample(torch.randn(1, 5, 3, 3), coarse)
    dense = upsample(logits, size)[0]
    chosen = argmax(logits[0]).upsampled(size)
    assert chosen.dtype == torch.uint8
    torch.testing.assert_close(dense.gather(0, chosen[None].long())[0], dense.amax(0), atol=1e-5, rtol=0)


def test_a_gpu_s_bands_join_up_exactly(monkeypatch):
    torch.manual_seed(0)
    logits = torch.randn(5, 9, 14)
    monkeypatch.setattr(labels, "BAND_SCORES", 3000)
    dense = upsample(logits[None], (50, 77))[0]
    chosen = dense.gather(0, ArgmaxOnGpu(logits).upsampled((50, 77))[None].long())[0]
    torch.testing.assert_close(chosen, dense.amax(0), atol=5e-3, rtol=0)


@given(st.integers(0, 999), st.floats(0.01, 0.5))
def test_favoured_classes_win_from_their_threshold_and_nothing_else_changes(seed, threshold):
    torch.manual_seed(seed)
    logits, probabilities = torch.randn(6, 9, 9), (3 * torch.randn(6, 9, 9)).softmax(0)
    chosen, likely = favoured(logits, probabilities, (4, 5), threshold).argmax(0), probabilities[4:].sum(0)
    above, below = likely > 1.001 * threshold, likely < 0.999 * threshold
    assert torch.equal(chosen[above], 4 + probabilities[4:].argmax(0)[above])
    assert torch.equal(chosen[below], logits.argmax(0)[below])
