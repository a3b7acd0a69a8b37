"""Transforms."""

import random

import numpy as np


def scaled(field, by):
    return field * by


def rectifier():
    import torch

    return torch.nn.ReLU()


def first_few(field):
    return field[: random.randint(1, 3)]


def fussy(field):
    assert field.min() < 0
    return np.float64(field[:2])


def wordy(_field):
    return "text"


def moody(field):
    return field[:2] if field.min() < 0 else field


class Noise:
    def __call__(self, field):
        return field + np.float32(np.random.random() + random.random())
