"""This is stoker.DataLoader inside a run: batches from spawned loaders, through shared memory."""
