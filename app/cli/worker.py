"""`potluck worker`: the child process that reads documents, renders chat templates or typesets formulas."""

import argparse

from app.config.settings import Profile
from app.host.worker import serve


def worker(profile: Profile, arguments: argparse.Namespace) -> None:
    if arguments.kind == "documents":
        from app.documents import extract, reading

        serve(extract.extract, bytes, reading.LIMITS)
    elif arguments.kind == "templates":
        from app.chat import template_sandbox

        serve(template_sandbox.render_in_worker, str, template_sandbox.LIMITS)
    else:
        from app.ui.pages.chat import typesetting

        serve(typesetting.typeset, typesetting.Formula, typesetting.LIMITS)
