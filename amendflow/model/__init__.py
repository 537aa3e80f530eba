"""A trained model as plain arrays: its encoder, network, node store and card, and the bundle format."""
