"""This turns Python classes into plugins, and has the hook, the tracker and the transform."""
