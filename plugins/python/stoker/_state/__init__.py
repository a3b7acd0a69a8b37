"""This finds the state in Python objects, and stores it in checkpoints."""
