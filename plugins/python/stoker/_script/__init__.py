"""This runs inside a script that nobody has changed, and tells the supervisor what it does."""
