"""The ResNet itself. Read `blocks` first, then `variants` for the ways in which published ResNets differ."""
