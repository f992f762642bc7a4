"""The forecaster: from a history of encoded frames to future logits, flow, novelty and confidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f2mf_ros.errors import F2MFError
from f2mf_ros.models.forecasting.config import ForecasterConfig
from f2mf_ros.models.forecasting.detail import TYPICAL_HORIZON, Mover, Observer, Painter, Scene, planes, squash
from f2mf_ros.models.forecasting.f2mf import F2MF, Correlation, FeatureForecast
from f2mf_ros.models.segmentation.swiftnet import Encoded
from f2mf_ros.ops.motion import measure_motion

TOLERANCE_S = 5e-4


class Future(NamedTuple):
    """The first axis runs over histories and, within each, over horizons. Maps have strides of their own."""

    logits: Tensor
    flow: Tensor  # from each future cell to where it is now, in cells
    novelty: Tensor
    confidence: Tensor
    features: list[Tensor]  # normalised forecasts, each of which has a loss
    advance: Tensor | None  # the detail path's flow from each present cell to where it will be


class Forecaster(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, config: ForecasterConfig, channels: int, classes: int) -> None:
        super().__init__()
        self.config = config
        frames = len(config.history)
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))
        self.correlation = (
            Correlation(channels, config.correlation_width, config.window) if config.correlation else None
        )
        clue_channels = frames * channels + config.correlation * (frames - 1) * config.window**2
        clue_channels += config.time_input * frames + bool(config.detail_width) * 2
        networks = 1 if config.time_input else len(config.horizons)
        self.networks = nn.ModuleList(F2MF(config, channels, clue_channels) for _ in range(networks))
        if config.detail_width:
            self.observer = Observer(frames, classes, config.detail_width)
            self.mover = Mover(self.observer.candidates, config.width, config.detail_width)
            self.painter = Painter(classes, config.detail_width)

    def normalise(self, features: Tensor) -> Tensor:
        """Section 4.6. With `normalise` off, the statistics stay at zero and one."""
        return (features - self.mean) / self.std

    def networks_for(self, horizons: Sequence[float]) -> tuple[int, ...]:
        """Which network forecasts each horizon. Refuses a horizon that none was trained for."""
        trained = self.config.horizons
        spans = [(trained[0], trained[-1])] if self.config.time_input else [(time, time) for time in trained]
        slots = []
        for horizon in horizons:
            fits = [i for i, (low, high) in enumerate(spans) if low - TOLERANCE_S <= horizon <= high + TOLERANCE_S]
            if not fits:
                known = (" to " if self.config.time_input else " and ").join(f"{time:g}" for time in trained)
                raise F2MFError(f"these weights were trained for horizons of {known} s, not for {horizon:g} s")
            slots.append(fits[0])
        return tuple(slots)

    def forward(
        self,
        history: Encoded,
        ages: Tensor,
        horizons: Tensor,
        slots: Sequence[int],
        decode: Callable[[Tensor], Tensor],
        steps: Tensor | None = None,
    ) -> Future:
        """`history` is BxT..., `ages` BxT and `horizons` BxN seconds. `slots` comes from `networks_for`.

        `steps` is `measure_motion` of the history, from a caller that has it already.
        """
        count, horizon = horizons.shape[1], horizons.flatten()

        def per_horizon(x: Tensor) -> Tensor:
            return x[:, None].expand(-1, count, *x.shape[1:]).flatten(0, 1)

        features = self.normalise(history.features)
        clues = features.flatten(1, 2)
        if self.correlation:
            clues = torch.cat([clues, self.correlation(features)], 1)
        scene = None
        if self.config.detail_width:
            steps = measure_motion(history.grey[:, :, 0]) if steps is None else steps
            scene = Scene(*map(per_horizon, self.observer(history.grey, history.logits, ages, steps)))

        if self.config.time_input:
            forecast = self._timed(per_horizon(features), per_horizon(clues), per_horizon(ages), horizon, scene)
        else:
            forecast = _interleave([self.networks[slot](features, clues) for slot in slots])
        logits = decode(forecast.blend * self.std + self.mean)
        supervised = [forecast.blend, *forecast.parts]
        if scene is None:
            confidence = logits.float().softmax(1).amax(1, keepdim=True)
            return Future(logits, forecast.flow, forecast.novelty, confidence, supervised, None)

        painting = self.painter(scene.logits, *self.mover(scene, forecast.shared, horizon), logits, horizon)
        return Future(
            painting.logits, painting.flow, painting.novelty, painting.confidence, supervised, painting.advance
        )

    def _timed(
        self, features: Tensor, clues: Tensor, ages: Tensor, horizon: Tensor, scene: Scene | None
    ) -> FeatureForecast:
        extra, drift = [planes(torch.cat([ages[:, :-1], horizon[:, None]], 1) / TYPICAL_HORIZON, clues)], None
        if scene is not None:
            velocity = F.avg_pool2d(scene.velocity.detach(), 4) / 4
            drift = velocity[:, None] * (ages + horizon[:, None])[:, :, None, None, None]
            extra.append(squash(drift[:, -1]))
        return self.networks[0](features, torch.cat([clues, *extra], 1), drift)


def _interleave(forecasts: Sequence[FeatureForecast]) -> FeatureForecast:
    def join(tensors: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(tensors), 1).flatten(0, 1)

    blend, parts, flow, novelty, shared = zip(*forecasts, strict=True)
    return FeatureForecast(
        join(blend), [join(part) for part in zip(*parts, strict=True)], join(flow), join(novelty), join(shared)
    )
