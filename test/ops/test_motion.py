import cv2
import numpy as np
import torch

from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.ops.motion import measure_motion

STREET = Street(2, (192, 320))


def greys(*times):
    return torch.tensor(np.array([STREET.render(time).rgb.mean(2) / 255 for time in times]), dtype=torch.float32)[None]


def test_equal_pictures_have_no_motion():
    assert measure_motion(greys(1, 1)).abs().max() < 1e-3


def test_the_street_s_true_flow_is_found_also_when_the_exposure_changes():
    truth = cv2.resize(STREET.flow(1.07, 1), (80, 48), interpolation=cv2.INTER_AREA)
    for gain in (1.0, 0.7):
        measured = (
            4 * measure_motion(greys(1, 1.07) * torch.tensor([gain, 1]).view(2, 1, 1))[0, 0].permute(1, 2, 0).numpy()
        )
        assert np.linalg.norm(measured - truth, axis=2).mean() < 0.3 * np.linalg.norm(truth, axis=2).mean()
