"""Where newer JSON departs from older JSON. A field that only the newer one has is no departure."""


def changed_values(old, new, varying=(), place="$"):
    """Fields named in `varying` must be there, and may hold anything."""
    if isinstance(old, dict) and isinstance(new, dict):
        changes = [f"{place}.{name} is gone" for name in old if name not in new]
        for name in old.keys() & new.keys() - set(varying):
            changes += changed_values(old[name], new[name], varying, f"{place}.{name}")
        return changes
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [change for i, pair in pairs for change in changed_values(*pair, varying, f"{place}[{i}]")]
    return [] if (type(old), old) == (type(new), new) else [f"{place} was {old!r} and is {new!r}"]


def changed_types(old, new, place="$"):
    """Lists may differ in length, but one that had items must still have some to compare."""
    if type(old) is not type(new):
        return [f"{place} was like {old!r} and is like {new!r}"]
    changes = []
    if isinstance(old, dict):
        for name, value in old.items():
            inner = f"{place}.{name}"
            changes += changed_types(value, new[name], inner) if name in new else [f"{inner} is gone"]
    elif isinstance(old, list):
        changes += [f"{place} is empty"] if old and not new else []
        for index, pair in enumerate(zip(old, new, strict=False)):
            changes += changed_types(*pair, f"{place}[{index}]")
    return changes
