"""Reading a built model: where its ResNet is, which variant it is, and what its stages are."""
