import timm
import torch

from f2mf_ros.models.segmentation.backbones import create_backbone


def test_our_mobilenet_is_timm_s():
    torch.manual_seed(0)
    theirs = timm.create_model("mobilenetv4_conv_small", features_only=True)
    ours, strides, channels = create_backbone("mobilenetv4_conv_small", pretrained=False)
    ours.load_state_dict(theirs.state_dict())
    image = torch.randn(2, 3, 64, 96)
    torch.testing.assert_close(ours(image), theirs(image))
    assert (strides, channels) == (theirs.feature_info.reduction(), theirs.feature_info.channels())
