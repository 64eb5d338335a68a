"""python -m benchmarks [networks] [startup] [pipeline] [memory]: by default all four."""

import argparse
from importlib import metadata

from benchmarks import memory, networks, pipeline, startup
from resnet_keras.utils import hardware

SECTIONS = {"networks": networks.main, "startup": startup.main, "pipeline": pipeline.main, "memory": memory.main}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
parser.add_argument("--photos", help="a folder of JPEG files (default: variations on the bundled photo)")
options = parser.parse_args()

wanted = ("tensorflow", "keras", "ai-edge-litert", "torch", "onnxruntime", "openvino")
versions = {f"{found.name} {found.version}" for found in metadata.distributions() if found.name in wanted}
print(f"{hardware.describe()}; {', '.join(sorted(versions))}")
for section in options.sections or SECTIONS:
    SECTIONS[section](options)
