"""Saves of a model in processes of their own, which race each other or kill themselves."""

import os
import signal
import sys

from lassoflow.models.folder import read_model, save_model

DISK_EVENTS = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}


def save_until(source, target, step):
    """Saves the model in `source` to `target`, and dies before its `step`th use of the disk."""
    model, steps = read_model(source), iter(range(step, -1, -1))

    def count(event, arguments):
        if event in DISK_EVENTS and str(target) in str(arguments[0]) and not next(steps):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
    save_model(model, target)


def save_in_step(source, target, barrier, rounds):
    model = read_model(source)
    for _ in range(rounds):
        barrier.wait()
        save_model(model, target)
        barrier.wait()
