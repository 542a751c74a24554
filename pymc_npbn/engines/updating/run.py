"""What the engines of one call share: random numbers, a progress bar and a way to give up."""

import time
from typing import Any, Self

import numpy as np

_PATIENCE = 2.0
"""Seconds before a progress bar appears."""


class Escalate(Exception):
    """An engine failed its diagnostics, for the reason given. The next one should try."""


class Run:
    """One call of `condition` or `probability`. Use it in a ``with`` block."""

    def __init__(self, random_seed: Any, progressbar: bool = False) -> None:
        self.rng, self.progressbar = np.random.default_rng(random_seed), progressbar
        self._show_at = time.monotonic() + _PATIENCE if progressbar else np.inf
        self._bar: Any = None

    def report(self, activity: str, done: float | None = None) -> None:
        """Say what is going on, and what share of it is done if that is known."""
        if self._bar is None and time.monotonic() > self._show_at:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True)
            self._task = self._bar.add_task(activity, total=1.0)
            self._bar.start()
        if self._bar is not None:
            self._bar.update(self._task, description=activity, completed=done or 0.0)

    def __enter__(self) -> Self:
        # Searches visit tails where formulas overflow, and the weights account for it.
        self._quiet = np.errstate(all="ignore")
        self._quiet.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._quiet.__exit__(*error)
        if self._bar is not None:
            self._bar.stop()
