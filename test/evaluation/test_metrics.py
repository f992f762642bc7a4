import math

import numpy as np
import pytest

from f2mf_ros.evaluation.metrics import Calibration, FlowError
from f2mf_ros.ops.confusion import Confusion


def test_iou_by_class_ignores_void_truth_and_absent_classes():
    confusion = Confusion(3).add(np.array([0, 0, 1, 1, 255], np.uint8), np.array([0, 1, 1, 255, 2], np.uint8))
    assert confusion.iou()[:2] == pytest.approx([50, 100 / 3])
    assert confusion.miou() == pytest.approx(125 / 3)
    assert math.isnan(confusion.miou([2]))


def test_calibration_error_is_the_weighted_gap_between_confidence_and_accuracy():
    calibration = Calibration()
    calibration.add(np.array([255] * 4 + [51] * 5, np.uint8), np.array([1, 1, 1, 0, 1, 0, 0, 0, 0], bool))
    assert calibration.error() == pytest.approx(4 / 9 * 0.25)


def test_flow_errors_leave_out_what_is_unknown():
    truth = np.array([[[0, 0], [100, 0], [np.nan, np.nan]]], np.float32)
    errors = FlowError().add(truth, np.array([[[0, 4], [104, 0], [50, 50]]], np.float32)).means()
    angles = np.degrees([np.arctan(4), np.arctan(104) - np.arctan(100)])
    assert errors == pytest.approx({"endpoint": 4, "angular": angles.mean(), "outliers": 50})
