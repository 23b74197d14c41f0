"""How other PCs can reach this one."""

import msgspec


class Reachability(msgspec.Struct):
    state: str = "off"
