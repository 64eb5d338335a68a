"""The RoI sampler's weighted sum as a sparse matrix product, which on a CPU is four times quicker than gathering."""

from resnet_keras.network.base import Tensor


def sparse_sample(cells: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    """`sum(cells[index[:, k]] * weight[:, k] for each k)` in float32, on TensorFlow. `cells` gets a gradient."""
    import tensorflow as tf

    points, taps = tf.unstack(tf.shape(index, tf.int64))
    pairs = tf.stack([tf.range(points * taps) // taps, tf.cast(tf.reshape(index, [-1]), tf.int64)], axis=1)
    matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=pairs, values=tf.reshape(weight, [-1]), dense_shape=[points, tf.shape(cells, tf.int64)[0]]
    )

    @tf.custom_gradient
    def product(x: Tensor) -> Tensor:
        def gradient(upstream: Tensor) -> Tensor:
            return tf.reshape(tf.raw_ops.SparseMatrixMatMul(a=matrix, b=upstream, transpose_a=True), tf.shape(x))

        return tf.ensure_shape(tf.raw_ops.SparseMatrixMatMul(a=matrix, b=x), (None, x.shape[1])), gradient

    return product(cells)
