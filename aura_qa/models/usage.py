"""Counts of calls, tokens and cost, and the cap on what a run may spend."""

from collections import Counter
from dataclasses import dataclass, field

from aura_qa.core.errors import InputError


@dataclass
class Usage:
    """One model's calls in this run. In a dry run they are the calls that would be made.

    `cached` counts the requests that needed no call, and `statuses` all replies by status.
    `adaptations` names the parameters that a server rejected and was then asked without.
    """

    price: tuple[float, float] | None = None
    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    adaptations: list[str] = field(default_factory=list)

    @property
    def cost(self) -> float | None:
        return self.cost_of(self.input_tokens, self.output_tokens) if self.price else None

    def cost_of(self, input_tokens: int, output_tokens: int) -> float:
        per_input, per_output = self.price or (0, 0)
        return (input_tokens * per_input + output_tokens * per_output) / 1e6

    def add_call(self, input_tokens: int, output_tokens: int) -> None:
        self.calls += 1
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens


@dataclass
class Budget:
    """A cap over several models. A call in flight holds its worst case, so none can overshoot."""

    cap: float | None
    usages: list[Usage] = field(default_factory=list)
    held: list[float] = field(default_factory=list)

    def try_hold(self, worst_case: float) -> bool:
        """False while calls in flight leave no room; an error once none is left to wait for."""
        if self.cap is not None:
            spent = sum(usage.cost or 0 for usage in self.usages)
            if spent + sum(self.held) + worst_case > self.cap:
                if self.held:
                    return False
                raise InputError(
                    f"{spent:.4g} is spent and the next call could pass --max-cost {self.cap:g}; "
                    "finished calls are kept, so run again to go on, with a higher cap if need be."
                )
        self.held.append(worst_case)
        return True

    def release(self, worst_case: float) -> None:
        self.held.remove(worst_case)
