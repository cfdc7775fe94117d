from waits.nodes.base import TimerTime, WaitNode
from workflows.definition.node import StepRun
from workflows.definition.outcomes import Done, Pause
from workflows.definition.registry import register_node
from workflows.definition.values import format_time


@register_node("DELAY")
class Delay(WaitNode):
    """Waits for a duration, or until a timestamp. Nothing wakes it early."""

    duration: TimerTime
    """Up to 10 years."""

    outputs = ("wakeAt",)

    def run(self, run: StepRun) -> Pause:
        wake_at = self.deadline(self.duration, run)
        return Pause("delay", wake_at, Done({"wakeAt": format_time(wake_at)}))
