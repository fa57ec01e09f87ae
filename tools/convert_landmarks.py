"""Convert `hand_landmark_full.tflite`, from Google's wheel mediapipe==0.10.21. It needs `pip install tflite`.

python tools/convert_landmarks.py TFLITE src/mvhoi/models/weights/landmarks.safetensors
"""

import sys
from pathlib import Path

import numpy as np
import tflite
import torch

from mvhoi.models.landmarks.network import LandmarkNetwork
from mvhoi.models.weights.tensors import load_whole, save_halved

AXES = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2), "FULLY_CONNECTED": (0, 1)}


def main() -> None:
    model, constants, values = tflite.Model.GetRootAs(Path(sys.argv[1]).read_bytes(), 0), {}, []
    graph = model.Subgraphs(0)
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        name = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        if name == "DEQUANTIZE":
            tensor = graph.Tensors(operator.Inputs(0))
            data = model.Buffers(tensor.Buffer()).DataAsNumpy()
            constants[operator.Outputs(0)] = data.view(np.float16).reshape(tensor.ShapeAsNumpy())
        elif name in AXES:
            values += [constants[operator.Inputs(1)].transpose(AXES[name]), constants[operator.Inputs(2)]]
    network = LandmarkNetwork()
    tensors = dict(zip(network.state_dict(), map(torch.tensor, values), strict=True))
    load_whole(network, tensors, sys.argv[1])
    save_halved(tensors, Path(sys.argv[2]))


if __name__ == "__main__":
    main()
