"""ResNet v2, as in keras.applications.resnet_v2. It takes RGB from -1 to 1."""

from keras.applications.resnet_v2 import preprocess_input

from resnet_keras.applications.building import application
from resnet_keras.applications.decoding import decode_predictions

__all__ = ["ResNet50V2", "ResNet101V2", "ResNet152V2", "decode_predictions", "preprocess_input"]

ResNet50V2 = application(50, "keras-v2")
ResNet101V2 = application(101, "keras-v2")
ResNet152V2 = application(152, "keras-v2")
