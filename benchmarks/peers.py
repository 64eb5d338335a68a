"""Other runtimes, where they are installed."""

import tempfile
from importlib.util import find_spec

import resnet_keras as rk
from resnet_keras.utils import hardware


def on_onnx(model):
    """ONNX Runtime and OpenVINO on our own export, which gives them our rewrites too."""
    if not (find_spec("onnxruntime") and find_spec("tf2onnx")):
        return {}
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        rk.export(model, path := f"{folder}/model.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = hardware.cores()
        session = onnxruntime.InferenceSession(path, options)
        runners = {"ONNX Runtime, float32": lambda x: session.run(None, {"image": x})}
        if find_spec("openvino"):
            import openvino

            precisions = {"float32": "f32"} | ({"bfloat16": "bf16"} if hardware.has_hardware_for("bfloat16") else {})
            for name, hint in precisions.items():
                settings = {"INFERENCE_PRECISION_HINT": hint, "INFERENCE_NUM_THREADS": hardware.cores()}
                runners[f"OpenVINO, {name}"] = openvino.Core().compile_model(path, "CPU", settings)
    return runners


def torchvision_resnet50():
    if not find_spec("torchvision"):
        return {}
    import torch
    import torchvision

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torchvision.models.resnet50().eval().to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def run(x):
        return model(torch.from_numpy(x).to(device).permute(0, 3, 1, 2)).cpu()

    return {"PyTorch, float32": run}
