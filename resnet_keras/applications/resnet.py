"""ResNet v1, as in keras.applications.resnet. It takes BGR less ImageNet's mean colour."""

from keras.applications.resnet import preprocess_input

from resnet_keras.applications.building import application
from resnet_keras.applications.decoding import decode_predictions

__all__ = ["ResNet18", "ResNet34", "ResNet50", "ResNet101", "ResNet152", "decode_predictions", "preprocess_input"]

# Keras has no weights at these two depths, so their graph is that of the weights that "imagenet" stands for.
ResNet18 = application(18, "torchvision")
ResNet34 = application(34, "torchvision")
ResNet50 = application(50, "keras-applications")
ResNet101 = application(101, "keras-applications")
ResNet152 = application(152, "keras-applications")
