"""This saves and loads a model's weights and other state."""
