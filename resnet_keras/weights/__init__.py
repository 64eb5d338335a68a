"""Pretrained weights and weight files.

A file is opened by `opening`, indexed by a reader in `formats`, and told apart by `identify`. `load` then fills a
model from it, and `save` writes our own h5.
"""
