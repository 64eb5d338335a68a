"""How a photo becomes a detector's input, and how boxes get back to the photo's pixels."""
