"""A wrong version of one function of the product."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Bug:
    name: str
    function: Callable
    right: str  # a piece of its source
    wrong: str  # what takes that piece's place
    finding: str  # a pattern for what the simulator must then say
    seed: int  # one that has caught it, and so is tried first
    phase: str = "storm"  # the phase of a run that can make the finding. Seeds without it are not searched

    def plant(self, monkeypatch):
        source = textwrap.dedent(inspect.getsource(self.function))
        assert source.count(self.right) == 1, "the code has changed; plant this bug another way"
        defined = {}
        exec(source.replace(self.right, self.wrong), self.function.__globals__, defined)
        monkeypatch.setattr(self.function, "__code__", defined[self.function.__name__].__code__)
