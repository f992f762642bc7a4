"""Untrained weights at a small working size, for tests of everything but accuracy."""

import torch

from f2mf_ros.classes import CAMVID
from f2mf_ros.models.checkpoint import Card, load_checkpoint, save_checkpoint
from f2mf_ros.models.forecasting.fusion import FusionConfig
from f2mf_ros.models.segmentation.config import SegmenterConfig
from f2mf_ros.models.segmentation.swiftnet import SwiftNet

SEGMENTER = SegmenterConfig(
    backbone="test_resnet", pixels=64 * 96, feature_width=12, decoder_width=8, detail_widths=(8, 8, 8)
)
SMALL = {"width": 8, "correlation_width": 8, "window": 3, "shared_layers": 1}
FORECASTER = FusionConfig(motion={"width": 8}, f2mf={"width": 8, "shared_layers": 0}, width=8)


def write_tiny_weights(folder, seed=0, forecaster=FORECASTER, spoil=None):
    """`spoil` names the network that is to give NaN."""
    torch.manual_seed(seed)
    models = {"segmenter": SwiftNet(SEGMENTER, len(CAMVID)), "forecaster": forecaster.build(12, len(CAMVID))}
    with torch.no_grad():
        for module in models["segmenter"].modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = None
        models["segmenter"](torch.rand(4, 3, 64, 96))  # real statistics, so that the maps have many classes
        if spoil:
            next(models[spoil].parameters()).fill_(float("nan"))
    fingerprint = None
    for kind, model in models.items():
        path = folder / f"{kind}.safetensors"
        save_checkpoint(
            path, model, Card(kind=kind, architecture=model.config.model_dump(), classes=CAMVID, segmenter=fingerprint)
        )
        fingerprint = load_checkpoint(path, kind).fingerprint
    return folder
