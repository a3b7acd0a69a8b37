"""`python -m stoker` is the command `stoker`, with this Python as the run's default."""

import os
import signal
import sys

from stoker._program import environment, program

# Python ignores these, and the program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execve(program(), [str(program()), *sys.argv[1:]], environment())
