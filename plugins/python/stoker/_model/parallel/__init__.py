"""This makes several ranks train as one."""
