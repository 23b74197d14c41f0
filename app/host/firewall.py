"""Whether Windows Firewall lets peers in, and asking it to. Other firewalls show only by their effect."""

import contextlib
import ctypes
import itertools
import os
import sys
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from app.host.login import own_command
from app.schema.reachability import FirewallState

_POLICY = r"SYSTEM\CurrentControlSet\Services\SharedAccess\Parameters\FirewallPolicy"
# Each kind of network by its bit, with its name in a rule and the key of its switches.
_PROFILES = {
    1: ("Domain", "DomainProfile"),
    2: ("Private", "StandardProfile"),
    4: ("Public", "PublicProfile"),
}
_PUBLIC = 4  # what Windows takes a new network for
_POLICY_CLASS, _POLICY_INTERFACE = (
    "e2b3c97f-6ae1-41ac-817a-f6f92166d7dd",
    "98325047-c671-4174-8d81-defcd3f03186",
)
_RELEASE, _CURRENT_PROFILE_TYPES = 2, 7  # among the methods of INetFwPolicy2
_TCP = "6"
_LOOK_EVERY_S = 5.0


@dataclass(frozen=True)
class Rule:
    allows: bool
    is_active: bool
    profiles: frozenset[str]  # none means all
    covers_tcp: bool


def node_program() -> str:
    """A virtual environment's Python only starts the real one, which is the one that the firewall sees."""
    if getattr(sys, "frozen", False):
        return own_command()[0]
    return str(Path(getattr(sys, "_base_executable", sys.executable)).with_name("python.exe"))


def inbound_rules(texts: Iterable[str], program: str) -> list[Rule]:
    """From the registry's form, which is the same in every language: `v2.10|Action=Allow|Dir=In|…`."""
    rules = []
    for text in texts:
        fields = [part.partition("=")[::2] for part in text.split("|")]
        facts = dict(fields)
        if facts.get("Dir") == "In" and os.path.expandvars(facts.get("App", "")).lower() == program.lower():
            profiles = frozenset(value for name, value in fields if name == "Profile")
            allows, is_active = facts.get("Action") == "Allow", facts.get("Active") == "TRUE"
            rules.append(Rule(allows, is_active, profiles, facts.get("Protocol", _TCP) == _TCP))
    return rules


def judge(rules: list[Rule], profile: str, switches: dict[str, object]) -> FirewallState:
    if not switches.get("EnableFirewall"):
        return ""
    here = [r for r in rules if r.is_active and r.covers_tcp and (profile in r.profiles or not r.profiles)]
    if switches.get("DoNotAllowExceptions") or not all(rule.allows for rule in here):
        return "blocked"
    return "" if here or switches.get("DefaultInboundAction") == 0 else "unasked"


def netsh_arguments(program: str, has_rules: bool) -> str:
    """A rule that blocks outweighs any that allows, so those that exist are changed instead."""
    target, effect = f'dir=in program="{program}"', "action=allow enable=yes profile=any"
    change = (
        f"set rule name=all {target} new {effect}"
        if has_rules
        else f"add rule name=Potluck {target} {effect}"
    )
    return f"advfirewall firewall {change}"


def _values(key_name: str) -> dict[str, object]:
    values: dict[str, object] = {}
    if sys.platform == "win32":
        import winreg

        with (
            contextlib.suppress(OSError),
            winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, rf"{_POLICY}\{key_name}") as key,
        ):
            for index in itertools.count():
                name, value, _ = winreg.EnumValue(key, index)
                values[name] = value
    return values


def _own_rules() -> list[Rule]:
    return inbound_rules(map(str, _values("FirewallRules").values()), node_program())


def _current_profiles() -> int:
    """The kinds of the networks that are connected. Only COM tells."""
    bits = ctypes.c_long()
    if sys.platform == "win32":
        com, policy = ctypes.windll.ole32, ctypes.c_void_p()
        kind, interface = (uuid.UUID(name).bytes_le for name in (_POLICY_CLASS, _POLICY_INTERFACE))
        has_begun = com.CoInitializeEx(None, 0) >= 0
        if com.CoCreateInstance(kind, None, 1, interface, ctypes.byref(policy)) >= 0:
            ctypes.WINFUNCTYPE(ctypes.c_long, ctypes.c_void_p)(_CURRENT_PROFILE_TYPES, "")(
                policy, ctypes.byref(bits)
            )
            ctypes.WINFUNCTYPE(ctypes.c_long)(_RELEASE, "")(policy)
        if has_begun:
            com.CoUninitialize()
    return bits.value or _PUBLIC


class Firewall:
    def __init__(self) -> None:
        self._state: FirewallState = ""
        self._looked_at = float("-inf")

    def state(self) -> FirewallState:
        """Open if any connected kind of network is, since a virtual adapter may be of another kind."""
        if sys.platform == "win32" and time.monotonic() - self._looked_at > _LOOK_EVERY_S:
            rules, bits = _own_rules(), _current_profiles()
            states = {
                judge(rules, name, _values(key)) for bit, (name, key) in _PROFILES.items() if bit & bits
            }
            self._state = "" if "" in states else "blocked" if "blocked" in states else "unasked"
            self._looked_at = time.monotonic()
        return self._state


def let_peers_in() -> bool:
    """Windows asks for an administrator's consent. This waits, and says whether it was given."""
    if sys.platform == "win32":
        netsh = str(Path(os.environ["SYSTEMROOT"], "System32", "netsh.exe"))
        arguments = netsh_arguments(node_program(), bool(_own_rules()))
        ctypes.windll.ole32.CoInitializeEx(None, 2)  # as the shell expects of a thread
        return bool(ctypes.windll.shell32.ShellExecuteW(None, "runas", netsh, arguments, None, 0) > 32)
    return False
