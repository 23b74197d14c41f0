"""Builds Potluck.dmg, on a Mac with Apple silicon."""

import os
import platform
import subprocess

import needs
from bundle import VERSION, freeze_here, product
from runtime import emptied, run

IDENTIFIER, OLDEST_MACOS = "org.potluck.app", "14.0"  # NumPy's wheel needs that
INFO = {
    "CFBundleVersion": VERSION,
    "CFBundleURLTypes": [{"CFBundleURLName": IDENTIFIER, "CFBundleURLSchemes": ["potluck"]}],
    "LSApplicationCategoryType": "public.app-category.utilities",
    "LSMinimumSystemVersion": OLDEST_MACOS,
    "NSBonjourServices": ["_potluck._tcp"],
    "NSLocalNetworkUsageDescription": "Potluck finds the other PCs on your network, to run models with them.",
    "NSPrincipalClass": "NSApplication",
}

_ACCOUNT = {"--apple-id": "APPLE_ID", "--team-id": "APPLE_TEAM_ID", "--password": "APPLE_APP_PASSWORD"}


def _problems() -> list[str]:
    if (platform.system(), platform.machine()) != ("Darwin", "arm64"):
        return ["Run it on a Mac with Apple silicon."]
    problems = []
    if subprocess.run(["xcode-select", "--print-path"], capture_output=True).returncode:
        problems.append("Install Xcode's command line tools: xcode-select --install")
    if os.environ.get("MACOS_IDENTITY") and os.environ.get("APPLE_ID"):
        problems += [f"Set {name}, to notarize." for name in _ACCOUNT.values() if not os.environ.get(name)]
    return problems


def build() -> None:
    needs.check(problems=_problems())
    os.environ["MACOSX_DEPLOYMENT_TARGET"] = OLDEST_MACOS
    frozen, image = freeze_here("osx-arm64"), product("Potluck.dmg")
    volume = emptied(frozen / "volume")
    run("ditto", frozen / "Potluck.app", volume / "Potluck.app")
    run("ditto", frozen / "NOTICES.txt", volume / "NOTICES.txt")
    (volume / "Applications").symlink_to("/Applications")
    run("hdiutil", "create", "-ov", "-format", "ULFO", "-volname", "Potluck", "-srcfolder", volume, image)
    if identity := os.environ.get("MACOS_IDENTITY"):
        run("codesign", "--timestamp", "--sign", identity, image)
        if os.environ.get("APPLE_ID"):
            account = (word for flag, name in _ACCOUNT.items() for word in (flag, os.environ[name]))
            run("xcrun", "notarytool", "submit", image, *account, "--wait")
            run("xcrun", "stapler", "staple", image)
