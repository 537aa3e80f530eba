"""Pure loss functions. Each names its equation in the paper."""
