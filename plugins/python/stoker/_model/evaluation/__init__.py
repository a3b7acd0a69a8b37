"""This evaluates and predicts, without disturbing training."""
