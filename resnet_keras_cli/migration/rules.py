"""What is replaced in a checkout, and what is only reported. Data only.

A pattern is a regular expression in which `^` and `$` match at each line. Matches in comments are passed over.
No rule may match what it has written, so that a second run finds nothing.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    """One replacement.

    Attributes:
        pattern: what is looked for.
        replacement: what takes its place. Each further line is indented as the line of the match, and a tab at its
            start stands for one more level of the file's own indentation.
        files: a pattern for the names of the files that it applies to, as a shell takes it.
        unless: the rule is left out of a file that matches this.
        needs: it applies only to a file that matches this.
        when: it applies only if some file of the checkout matches this.
    """

    pattern: str
    replacement: str
    files: str = "*"
    unless: str | None = None
    needs: str = ""
    when: str = ""


_REST_OF_LINE = r".*\n?"
_PASSES_A_SPLIT = r"get_data\([\w.]+, *['\"]\w+['\"]\)"

_BACKBONE = [
    Rule(r"from keras_frcnn import resnet\b( as \w+)", r"from resnet_keras import frcnn\1"),
    Rule(r"import keras_frcnn\.resnet\b( as \w+)", r"from resnet_keras import frcnn\1"),
    # Keras's own loader passes over every layer whose name it does not find.
    Rule(r"\b(\w+)\.load_weights\((.+), *by_name *= *True\)", r"rk.load_weights(\1, \2)"),
    Rule(r"\b(?!rk\.)(\w+)\.save_weights\(", r"rk.save_weights(\1, "),
    Rule(
        r"\A([\s\S]*?^(?:from|import) (?:keras|tensorflow)\w*\b[^(\\\n]*)$",
        r"\1\nimport resnet_keras as rk",
        unless=r"^import resnet_keras as rk",
        needs=r"\brk\.(load|save)_weights",
    ),
]

_REMOVED = [
    Rule(r"from keras import backend as K\b|import keras\.backend as K\b", "from tensorflow.keras import backend as K"),
    Rule(
        r"^[ \t]*if K(\.common)?\.image_dim_ordering\(\) == 'tf':\n[ \t]+(import tensorflow as tf)$(?!\n[ \t])", r"\2"
    ),
    Rule(r"\bK(\.common)?\.image_dim_ordering\(\) == 'th'", "K.image_data_format() == 'channels_first'"),
    Rule(r"\bK(\.common)?\.image_dim_ordering\(\) == 'tf'", "K.image_data_format() == 'channels_last'"),
    Rule(r"\bK(\.common)?\.image_dim_ordering\(\)", "'tf'"),
    Rule(r"^(# Set learning phase.*\n)?K\.set_learning_phase\(" + _REST_OF_LINE, ""),
    Rule(r"\b((?:Adam|SGD|RMSprop)\((?:.*, *)?)lr *=", r"\1learning_rate="),
    Rule(r"from keras\.utils import generic_utils$", "from keras import utils as generic_utils"),
    Rule(r"from keras\.objectives import", "from keras.losses import"),
    Rule(r"\bnp\.Inf\b", "np.inf"),
    Rule(r"\bnp\.(int|float|bool)\b", r"\1"),
    # Since Keras 2.0.7, the target comes first.
    Rule(r"(K\.binary_crossentropy\()(y_pred(?:\[[^]]*\])?), (y_true(?:\[[^]]*\])?)\)", r"\1\3, \2)"),
    # Keras 3 reports the mean of all steps so far, where Keras 2 reported the last one.
    Rule(r"^([ \t]*)(\w+ = (\w+)\.train_on_batch\()", r"\1\3.reset_metrics()\n\2", unless=r"\.reset_metrics\("),
    # `predict` now prints a progress bar, and sets up a whole pipeline for each call.
    Rule(r"\b(model_\w+)\.predict\((\w+|\[[\w, ]+\])\)", r"\1.predict_on_batch(\2)"),
]

_SESSIONS = [
    Rule(r"^from keras\.backend\.tensorflow_backend import set_session\b" + _REST_OF_LINE, ""),
    Rule(
        r"\b\w+\.gpu_options\.allow_growth = True",
        r"for gpu in tf.config.list_physical_devices('GPU'):\n\ttf.config.experimental.set_memory_growth(gpu, True)",
    ),
    Rule(r"^\w+ = tf\.(ConfigProto|Session)\([\w=]*\)[ \t]*\n", ""),
    Rule(r"^(\w+\.log_device_placement = \w+|set_session\(.*\))[ \t]*\n", ""),
]

# you359's script writes TensorBoard's logs by hand, through a callback that no longer has a writer.
_LOGS = [
    Rule(r"\btf\.Summary\(\)", "tf.compat.v1.Summary()"),
    Rule(
        r"\b(\w+) = TensorBoard\((?:log_dir *= *)?([^,()\n]+)\)\n[ \t]*\1\.set_model\(\w+\)",
        r"\1 = tf.summary.create_file_writer(\2)",
        needs=r"\.writer\.add_summary\(",
    ),
    Rule(
        r"\b(\w+)\.writer\.add_summary\((\w+), (\w+)\)\n[ \t]*\1\.writer\.flush\(\)",
        r"with \1.as_default():\n\ttf.summary.experimental.write_raw_pb(\2.SerializeToString(), step=\3)\n\1.flush()",
        unless=r"\bTensorBoard\(",
    ),
    Rule(r"^from keras\.callbacks import TensorBoard\n", "", unless=r"\bTensorBoard\("),
]

_CRASHES = [
    Rule(
        r"^def get_data\((\w+)\):",
        r"def get_data(\1, imageset=None):  # This format has no splits, so each one holds all images.",
        files="simple_parser.py",
        when=_PASSES_A_SPLIT,
    ),
    Rule(
        r"\breturn all_imgs,",
        "return [img for img in all_imgs if imageset in (None, img['imageset'])],",
        files="pascal_voc_parser.py",
        unless=r"^def get_data\(\w+,",
        when=_PASSES_A_SPLIT,
    ),
    Rule(r"^def get_data\((\w+)\):", r"def get_data(\1, imageset=None):", "pascal_voc_parser.py", when=_PASSES_A_SPLIT),
    # you359's parser files each image of "trainval" under "train" or "val", so its training waits for images for ever.
    Rule(
        r"(\bif \w+\['imageset'\]) == 'trainval'\]",
        r"\1 in ('trainval', 'train', 'val')]",
        unless=r"\['imageset'\] == 'val'",
        when=r"\['imageset'\] = 'train'$",
    ),
    Rule(r"\bmean_overlapping_boxes\b", "mean_overlapping_bboxes"),
    # Once errors are no longer swallowed, an image without any background among its RoIs must not end the run.
    Rule(
        r"(np\.random\.choice\()neg_samples(, .*, replace=True\))",
        r"\1neg_samples if len(neg_samples) else pos_samples\2",
        unless=r"if len\(neg_samples\) > 0:\n\s*selected_neg_samples = ",
    ),
    Rule(
        r"^(print\(f?'Loading weights from.*\n)?rk\.load_weights\(model_rpn, C\.model_path\)",
        r"if not os.path.exists(C.model_path):  # Training adds the epoch's number to the name, so take the newest.\n"
        r"\timport glob\n"
        r"\tnumbered = glob.glob(glob.escape(os.path.splitext(C.model_path)[0]) + '_[0-9][0-9][0-9][0-9].hdf5')\n"
        r"\tC.model_path = max(numbered, key=os.path.getmtime, default=C.model_path)\n\g<0>",
        unless=r"os\.path\.exists\(C\.model_path\)",
        needs=r"^import os$",
        when=r"save_weights\(.*\{:04d\}",
    ),
    Rule(
        r"^([ \t]*)(cv2\.imwrite\(f?(['\"])([^'\"{}%]+)/[^'\"/]*\3)",
        r"\1os.makedirs(\3\4\3, exist_ok=True)\n\2",
        unless=r"\bos\.(makedirs|mkdir)\(",
        needs=r"^import os$",
    ),
    # The feature map has fewer channels at depths 18 and 34.
    Rule(
        r"^(feature_map_input = Input\(shape=)input_shape_features\).*\n([\s\S]*?^(\w+) = nn\.nn_base\(.*\n)",
        r"\2\1\3.shape[1:])\n",
    ),
    # A box's width may be rounded to nothing, at which the suppression's own assertion fails.
    Rule(
        r"((?:#.*\n[ \t]*)?x1 = boxes\[:, 0\]\n(?=[\s\S]*assert_array_less))",
        r"has_area = (boxes[:, 0] < boxes[:, 2]) & (boxes[:, 1] < boxes[:, 3])\n"
        r"boxes, probs = boxes[has_area], probs[has_area]\n\n\1",
        files="roi_helpers.py",
        unless=r"\bhas_area\b",
    ),
]

RULES = [*_BACKBONE, *_REMOVED, *_SESSIONS, *_LOGS, *_CRASHES]

# What a person has to look at, if it is still there after the rules: a pattern, and the reason.
LEFT_OVER = {
    r"average_precision_score\(": "this is no true mAP, and is 1.0 for no detections: use resnet-keras evaluate",
    r"\btf\.(ConfigProto|Session|InteractiveSession|Summary|placeholder|get_default_graph)\b|\b[gs]et_session\b"
    r"|\.gpu_options\b|\.writer\.add_summary": "TensorFlow 2 has no sessions",
    r"\bkeras\.(engine|legacy|objectives|backend\.tensorflow_backend|utils\.(\w+_utils))\b"
    r"|from keras\.utils import .*(multi_gpu_model|_utils)": "Keras 3 has removed this",
    r"\bK\.(common|set_learning_phase|learning_phase|set_image_dim_ordering)\b": "Keras 3 has removed this",
    r"\.(fit|predict|evaluate)_generator\(": "Keras 3 has removed this: leave out _generator",
    r"\bdecay *=|\blr *=.*\)|\.optimizer\.lr\b": "Keras 3's optimisers have learning_rate, and neither lr nor decay",
    r"\b(?!rk\.)\w+\.load_weights\(": "Keras's own loader reads an old file only by name: use rk.load_weights",
    r"keras_frcnn(\.| import )(resnet|RoiPoolingConv|FixedBatchNormalization)\b": "import it from resnet_keras.frcnn",
}
