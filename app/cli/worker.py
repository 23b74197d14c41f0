"""`potluck worker`: a child process for documents, chat templates, formulas or the graphics card."""

import argparse
import sys

from app.config.settings import Profile
from app.host.worker import serve


def worker(profile: Profile, arguments: argparse.Namespace) -> None:
    if arguments.kind == "documents":
        from app.documents import extract, reading

        serve(extract.extract, bytes, reading.LIMITS)
    elif arguments.kind == "templates":
        from app.chat import template_sandbox

        serve(template_sandbox.render_in_worker, str, template_sandbox.LIMITS)
    elif arguments.kind == "gpu":
        from app.engine.gpu.mailbox import ExitStatus

        try:
            from app.engine.gpu.server import Server
        except OSError:
            sys.exit(ExitStatus.NO_LOADER)
        Server().run(arguments.mailbox)
    else:
        from app.ui.pages.chat import typesetting

        serve(typesetting.typeset, typesetting.Formula, typesetting.LIMITS)
