"""What a faultless perception head would say of a generated clip, so that the fits can be tested apart from it."""

from dataclasses import replace

import numpy as np

from mvhoi.core.types import WINDOW, Label
from mvhoi.data.studio.raster import GeometryBuffer
from mvhoi.data.studio.stills import with_amodal_masks
from mvhoi.data.studio.truth import labelled
from mvhoi.models.perception.percept import BOX_PARTS, JOINTS, VOTE_GAIN, Percept
from mvhoi.scene import analysis
from mvhoi.train.perception.examples import example
from mvhoi.vision.image import pixel_grid, resize

CELLS = WINDOW // 16


def true_percept(scene, frame, box):
    camera = scene.camera(frame).cropped(np.array([box.x, box.y]), WINDOW / box.width, (WINDOW, WINDOW))
    moment = scene.performance.at(frame)
    items = moment.items(scene.person, scene.source) + scene.scenery
    (buffer := GeometryBuffer(camera)).draw(items)
    still = with_amodal_masks(labelled(buffer, camera, scene.person, scene.source, moment, ""), items, camera)
    resting = scene.performance.layout.resting and abs(moment.pose[1, 3] - scene.performance.layout.subject[1]) < 0.002
    true = example(replace(still, resting=resting))

    def shares(masks, side):
        return np.stack([resize(mask.astype(np.float32), side) for mask in masks])

    places = np.dstack([(pixel_grid(CELLS) + 0.5) / CELLS, np.zeros((CELLS, CELLS))])
    side = shares([still.instances == 1, still.instances == 2], CELLS).argmax(0)
    offsets = (true["joints"][side] - places[:, :, None]).reshape(CELLS, CELLS, -1) * VOTE_GAIN
    true |= {"centre": (true["centre"] - places) * VOTE_GAIN, "spreads": np.log([0.07, 0.1])}
    true |= {name: 10 * true[name] - 5 for name in ("round", "resting")}
    parts = [np.broadcast_to(true[name], (CELLS, CELLS, count)) for name, count in BOX_PARTS.items()]
    return Percept(
        shares([still.classes == label for label in Label], WINDOW // 2),
        shares([*np.moveaxis(true["normals"], -1, 0), true["depth"]], WINDOW // 4),
        np.dstack([offsets, 20.0 * side - 10]).transpose(2, 0, 1),
        np.full((JOINTS, CELLS, CELLS), 0.08),
        shares(np.moveaxis(still.amodal, -1, 0), WINDOW // 4),
        np.dstack(parts).transpose(2, 0, 1),
    )


def see_truly(monkeypatch, scene):
    """Tracking chooses the windows and the key frames, and every later stage gets the truth in them."""
    tracked = analysis._tracked_runs

    def runs(*arguments):
        for run in tracked(*arguments):
            percepts = [true_percept(scene, one.index, one.box) for one in run]
            masks = [its.share(Label.HELD, Label.OBJECT) * resize(its.amodal[1], WINDOW) > 0.4 for its in percepts]
            yield [
                replace(one.with_mask(mask), percept=one.percept and its)
                for one, its, mask in zip(run, percepts, masks, strict=True)
            ]

    monkeypatch.setattr(analysis, "_tracked_runs", runs)
