"""Channels as users give them, and in either mode."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from pytensor.graph.basic import Variable

from brickutils.graph._names import renamed
from brickutils.training._monitoring.evaluators import Channel, apart, named_channels

Channels: TypeAlias = Channel | Iterable[Channel] | Mapping[str, Channel]


def listed(channels: Channels) -> list[Channel]:
    """Return them under distinct names: a mapping's keys, or else their own."""
    if isinstance(channels, Mapping):
        return named_channels([under(name, x) for name, x in channels.items()])
    return named_channels(channels if isinstance(channels, Iterable) else [channels])


def under(name: str, channel: Channel) -> Channel:
    if isinstance(channel, Variable):
        return renamed(channel, name)
    twin = apart(channel)
    twin.name = name
    return twin


def variables_in(channels: Iterable[Channel]) -> list[Variable]:
    return [
        x for each in channels for x in ([each] if isinstance(each, Variable) else each.requires)
    ]


def switched(
    channels: list[Channel], switch: Callable[[list[Variable]], list[Variable]]
) -> list[Channel]:
    """Switch all in one go, so that they see the same draws."""
    images = iter(switch(variables_in(channels)))
    results: list[Channel] = []
    for channel in channels:
        if isinstance(channel, Variable):
            results.append(renamed(next(images), channel.name))
        else:
            results.append(twin := apart(channel))
            twin.requires = [next(images) for _ in channel.requires]
    return results
