"""Overrides that shrink the shipped recipes to seconds, and keep them off the network."""


def overrides(*settings):
    return [word for setting in settings for word in ("--set", setting)]


SHORT = overrides("steps=2", "batch=2")
TEACHER = SHORT + overrides(
    "model={backbone: test_vit, pretrained: false, layers: [1], token_channels: 64, pixels: 9000, width: 8}",
    "model.head=detail",
    "model.adapter_rank=2",
    "model.ego_vehicle=true",
    "crop=64",
    "street=0",
)
SEGMENTER = SHORT + overrides("pretrained=false", "crop=64", "model.pixels=6144")
FORECASTER = SHORT + overrides("validation_samples=2")
FLOW = SHORT + overrides("crop=[64, 64]", "validation_samples=1")
PAPER = SHORT + overrides("model.width=8", "model.correlation_width=8", "model.shared_layers=1", "still_clips=2")
