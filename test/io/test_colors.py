import cv2
import numpy as np

from f2mf_ros.io.colors import write_outlined


def test_the_dark_edge_of_a_long_text_stays_beside_its_letters():
    picture = np.full((40, 500, 3), 128, np.uint8)
    write_outlined(picture, "as forecast 0.54 s earlier", 10, 26, 0.7)
    near_letters = cv2.dilate((picture[..., 0] > 150).astype(np.uint8), np.ones((5, 5), np.uint8))
    assert near_letters[picture[..., 0] < 64].mean() > 0.99
