"""Every command's `--json` keeps the fields and the types that a release printed."""

from app.control import commands
from tests.support.ggufs import write_granite
from tests.support.json_comparison import changed_types
from tests.support.nodes import eventually
from tests.support.releases import CURRENT


def printed_by(version, folder, moe, donor):
    """Uses each command once, in a state in which the lists that it prints are not empty."""
    home, printed = folder / "home", {}
    user = {"HOME": folder, "USERPROFILE": folder, "XDG_CONFIG_HOME": folder}

    def run(label, *words):
        printed[label] = version.potluck_json(home, *words, **user)
        return printed[label]

    write_granite(folder / ".lmstudio/models/acme/found/found.gguf")
    (folder / "notes").mkdir()
    (folder / "notes/note.txt").write_text("Bring a dish.")
    with version.serve(home, "--ram", "1MB", "--threads", 1, "--peer", donor.address, **user):
        root = run("add", "add", moe)["root"]
        run("publish", "publish", folder / "notes")
        run("get", "get", "notes", "--output", folder / "out")
        run("key", "key")
        run("key new", "key", "new", folder / "offline.key")
        run("key attach", "key", "attach", run("key sign", "key", "sign", "other", root)["claim"])
        run("trust", "trust", "ab" * 32, "--label", "A friend")
        run("block", "block", "cd" * 32)
        run("set", "set", "peers", donor.address)
        run("models", "models")
        run("score", "score", "tiny", folder / "notes/note.txt", "--threads", 1)
        run("bench", "bench", "tiny", "--threads", 1)
        for split in ("local", "experts", "layers"):
            words = "--max-tokens", 4, "--temperature", 0, "--threads", 1, "--split", split
            run(f"chat {split}", "chat", "tiny", "--prompt", "Hi", *words, *["--ram", 0] * (split != "local"))
        eventually(lambda: run("status", "status")["shares"])
        run("doctor", "doctor")
        run("store verify", "store", "verify")
        run("remove", "remove", "notes")
        link = run("invite", "invite")["invite"]
        run("leave", "leave")
        run("join", "join", link)
        if version is not CURRENT:  # 0.1 fails if it asks a second time while its node is quitting
            version.potluck(home, "quit", **user)
        run("quit", "quit")
    run("store move", "store", "move", folder / "moved")
    return printed


def test_every_command_keeps_its_fields_and_their_types(release, origin, moe, tmp_path):
    origin.call(commands.Publish(str(moe), "files"))
    origin.serve(ram=10**8)
    old, new = (printed_by(version, tmp_path / version.name, moe, origin) for version in (release, CURRENT))
    status, models = old["status"], old["models"]
    lists = status["peers"], status["plan"]["stages"], status["blocked"], models["network"], models["found"]
    assert all(lists) and changed_types(old, new) == []
