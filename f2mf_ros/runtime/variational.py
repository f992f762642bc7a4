"""FlowNet's "+v": brightness constancy, gradient constancy and smoothness, by OpenCV's variational solver."""

from collections.abc import Sequence

import cv2
import numpy as np

from f2mf_ros.inference.cpu import free_cores

# As in the paper, the solver starts at the quarter resolution of a FlowNet's output. It can mend about a pixel at each.
SCALES = tuple(np.geomspace(1 / 4, 1, 7))
# These were chosen on generated pairs. Brightness counts for little, since a camera's exposure changes.
SMOOTHNESS, BRIGHTNESS_CONSTANCY, GRADIENT_CONSTANCY = 12.0, 1.0, 10.0
ROUNDS, SOLVER_ITERATIONS = 4, 10  # at each scale
MEDIAN_SIZE = 5  # of the filter after each scale, which removes the solver's outliers
POLISH_ROUNDS = 3  # more gain under 1% on generated pairs


def resized_flow(flow: np.ndarray, size: Sequence[int], unit: Sequence[int] | None = None) -> np.ndarray:
    """The same motion in a picture of `size`. `unit` is the size whose pixels it counts in, if not its own."""
    down, across = np.divide(size, unit or flow.shape[:2])
    return cv2.resize(cv2.transform(flow, np.diag([across, down])), (size[1], size[0]))


def _shrunk(grey: np.ndarray, scale: float) -> np.ndarray:
    size = [max(2, round(side * scale)) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA) if scale < 1 else grey


def refined(
    pictures: Sequence[np.ndarray], flow: np.ndarray, unit: Sequence[int], pixels: int, coarse_to_fine: bool
) -> np.ndarray:
    """A better flow between two RGB pictures, at an area of at most `pixels`. `flow` counts in pixels of `unit`.

    Coarse scales would blur a flow that is already right to a fraction of a pixel, so that one is only polished.
    """
    free_cores()
    greys = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in pictures]
    greys = [_shrunk(grey, (pixels / grey.size) ** 0.5) for grey in greys]
    solver = cv2.VariationalRefinement.create()
    if not coarse_to_fine:
        solver.setFixedPointIterations(POLISH_ROUNDS)
        return solver.calc(greys[0], greys[1], resized_flow(flow, greys[0].shape, unit))
    solver.setAlpha(SMOOTHNESS)
    solver.setDelta(BRIGHTNESS_CONSTANCY)
    solver.setGamma(GRADIENT_CONSTANCY)
    solver.setFixedPointIterations(ROUNDS)
    solver.setSorIterations(SOLVER_ITERATIONS)
    for scale in SCALES:
        first, second = (_shrunk(grey, scale) for grey in greys)
        flow = cv2.medianBlur(solver.calc(first, second, resized_flow(flow, first.shape, unit)), MEDIAN_SIZE)
        unit = first.shape
    return flow
