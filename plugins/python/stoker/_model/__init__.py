"""The model `torch` trains, evaluates and saves a user's torch.nn.Module."""
