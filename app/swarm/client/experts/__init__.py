"""The expert split: each layer's routed experts are computed by donors and by this PC."""
