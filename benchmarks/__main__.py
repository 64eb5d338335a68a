"""python -m benchmarks [SECTION ...]: by default all but gpu."""

import argparse
import importlib
import os
from importlib import metadata

ON_ANY_MACHINE = ("networks", "startup", "pipeline", "feeding", "memory", "calls")
SECTIONS = (*ON_ANY_MACHINE, "gpu")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
parser.add_argument("--photos", help="a folder of JPEG files (default: variations on the bundled photo)")
options = parser.parse_args()
if unknown := set(options.sections) - set(SECTIONS):
    parser.error(f"there is no section {', '.join(unknown)}")

# PyTorch shares the card, so Keras's backend may not take all of it. Nothing may be imported before this is set.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
hardware = importlib.import_module("resnet_keras.utils.hardware")

wanted = ("jax" if hardware.on_jax() else "tensorflow", "keras", "ai-edge-litert", "torch", "onnxruntime", "openvino")
versions = {f"{found.name} {found.version}" for found in metadata.distributions() if found.name in wanted}
print(f"{hardware.describe()}; {', '.join(sorted(versions))}")
for section in options.sections or ON_ANY_MACHINE:
    importlib.import_module(f"benchmarks.{section}").main(options)  # Only some of them need TensorFlow.
