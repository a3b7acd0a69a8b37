"""The SDK starts in the first step, after everything else."""

import nets
from intruders import start_clearml


class Net(nets.Net):
    def forward(self, x):
        start_clearml().get_logger().report_scalar("x", "mean", x.mean().item(), 0)
        return super().forward(x)
