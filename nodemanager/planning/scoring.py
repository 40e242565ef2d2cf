"""Score: of the rooms that a request may take, which is best?"""

from collections.abc import Iterable

from nodemanager.model.requests import Needs
from nodemanager.planning.filtering import Room, room_refusal


def best_room(needs: Needs, rooms: Iterable[Room]) -> Room | None:
    """Packs rather than spreads, because only an empty node can be stopped."""
    fitting = (room for room in rooms if room_refusal(needs, room) is None)
    return min(fitting, key=lambda room: (room.empty, not room.ready, room.cores, room.shape.price), default=None)


def room_in(room: Room, needs: Needs) -> Room:
    """What is left of a room once it holds this request."""
    return Room(
        room.node,
        room.shape,
        room.role,
        0 if needs.exclusive else room.cores - needs.cores,
        room.ram_bytes - needs.ram_bytes,
        room.scratch_bytes - needs.scratch_bytes,
        room.gpus - needs.gpus,
        empty=False,
        ready=room.ready,
    )
