"""Small scripts with the habits and the faults of a keras-frcnn checkout. They run only once they are migrated."""

FILES = {
    "keras_frcnn/__init__.py": "",
    "keras_frcnn/resnet.py": "from keras.engine import Layer\ndef nn_base(x): pass\n",
    "keras_frcnn/vgg.py": "from keras.engine import Layer\ndef nn_base(x): pass\n",
    "keras_frcnn/simple_parser.py": """\
def get_data(path):
    return [{'imageset': 'test'}], {}, {}
""",
    "keras_frcnn/pascal_voc_parser.py": """\
def get_data(path):
    all_imgs = [{'imageset': 'trainval'}, {'imageset': 'test'}, {'imageset': 'test'}]
    return all_imgs, {}, {}
""",
    "keras_frcnn/roi_helpers.py": """\
import numpy as np

def count(boxes, probs):
    # The left edges.
    x1 = boxes[:, 0]
    np.testing.assert_array_less(x1, boxes[:, 2])
    return np.int(len(probs))
""",
    "keras_frcnn/losses.py": """\
from keras import backend as K
from keras.objectives import categorical_crossentropy

if K.common.image_dim_ordering() == 'tf':
    import tensorflow as tf

def of_anchors(y_true, y_pred):
    return K.mean(K.binary_crossentropy(y_pred[:, :, :, :], y_true[:, :, :, :1]))
""",
    "train.py": """\
import sys
import numpy as np
import tensorflow as tf
import tests.helpers
from keras import backend as K
from keras.callbacks import TensorBoard
from keras.layers import Input
from keras.models import Model
from keras.optimizers import Adam
from keras.utils import generic_utils
from keras_frcnn import losses, pascal_voc_parser, simple_parser
if len(sys.argv) > 1:
    from keras_frcnn import resnet as nn  # Größe

nn = nn.Network(depth=tests.helpers.TINY_BASIC)
print(len(simple_parser.get_data(sys.path, 'trainval')[0]), len(pascal_voc_parser.get_data(sys.path, 'trainval')[0]))
image, rois = Input((None, None, 3)), Input((None, 4))
base = nn.nn_base(image, trainable=True)
scores = nn.rpn(base, 1)[0]
model_rpn, model_all = Model(image, scores), Model([image, rois], [scores] + nn.classifier(base, rois, 1, 3))
try:
    model_rpn.load_weights(sys.argv[1], by_name=True)
except:
    print('no weights')
model_rpn.compile(Adam(lr=0.0), losses.of_anchors)
callback = TensorBoard(sys.argv[2])
callback.set_model(model_all)
bar, best = generic_utils.Progbar(2, verbose=0), np.Inf  # Not np.Inf, nor K.image_dim_ordering().
for epoch in range(2):
    try:
        x = np.zeros((1, 35, 35, 3) if K.image_dim_ordering() == 'tf' else ())
        loss = model_rpn.train_on_batch(x, np.full((1, 2, 2, 1), epoch))
        score = model_rpn.predict(x)
        print(np.isclose(loss, -np.log(score if epoch else 1 - score).mean(), rtol=1e-3))
        summary = tf.Summary()
        summary.value.add(tag='loss', simple_value=loss)
        callback.writer.add_summary(summary, epoch)
        callback.writer.flush()
        neg_samples, pos_samples = np.arange(0), np.arange(1)
        mean_overlapping_boxes = np.random.choice(neg_samples, 2, replace=True)
        print(mean_overlapping_bboxes)
        model_all.save_weights('model_{:04d}.hdf5'.format(epoch))
    except Exception as error:
        print(error)
        continue
""",
    "test me.py": """\
import os
import types
import cv2
import numpy as np
import tensorflow as tf
import tests.helpers
from keras.backend.tensorflow_backend import set_session
from keras.layers import Input
from keras.models import Model
import keras_frcnn.resnet as nn
from keras_frcnn import roi_helpers

K.set_learning_phase(0)
options = tf.ConfigProto()
options.gpu_options.allow_growth = True
options.log_device_placement = True
session = tf.Session(config=options)
set_session(session)

nn, C = nn.Network(depth=tests.helpers.TINY_BASIC), types.SimpleNamespace(model_path='model.hdf5')
input_shape_features, image = (None, None, 1024), Input((None, None, 3))
feature_map_input = Input(shape=input_shape_features)
base = nn.nn_base(image)
model_rpn = Model(image, nn.rpn(base, 1))
model_rpn.load_weights(C.model_path, by_name=True)
for count in [roi_helpers.count(np.array([[0, 0, 0, 5], [0, 0, 5, 5]]), np.ones(2))]:
    print(C.model_path, feature_map_input.shape[-1], count)
    cv2.imwrite('./pictures/{}.png'.format(count), np.zeros((2, 2), 'uint8'))""",
}


def write_checkout(folder, indentation="    ", line_end="\n", encoding="utf-8"):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.replace("    ", indentation).replace("\n", line_end).encode(encoding))
