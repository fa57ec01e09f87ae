import cv2
import numpy as np

from mvhoi.evaluate.metrics.text import label_of, legibility, reader


def test_only_text_that_is_read_back_counts():
    label = label_of([{"greentea": 0.99, "500ml": 0.9, "x": 0.99, "blur": 0.6}, {"greentea": 0.95}])
    assert label == ["500ml", "greentea"]
    assert legibility(label, ["greentea", "net500ml"]) == 1
    assert legibility(label, ["gree", "reentea"]) == 7 / 13
    assert legibility(label, ["etg"]) == legibility(label, []) == 0


def test_sharp_print_is_read_and_smeared_print_is_not():
    picture = cv2.putText(np.full((128, 320, 3), 255, np.uint8), "Green Tea", (20, 80), 0, 1.6, (0, 90, 0), 3)
    read = reader()
    assert label_of([read(picture)]) == ["greentea"]
    assert legibility(["greentea"], read(cv2.blur(picture, (41, 41)))) == 0
