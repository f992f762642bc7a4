import torch
from hypothesis import given
from hypothesis import strategies as st

from f2mf_ros.ops.labels import upsampled_argmax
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
    labels = upsampled_argmax(logits[0], size)
    assert labels.dtype == torch.uint8
    torch.testing.assert_close(dense.gather(0, labels[None].long())[0], dense.amax(0), atol=1e-5, rtol=0)
