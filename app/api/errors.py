"""Failures with the status that clients expect, and by default in OpenAI's form."""

import logging
from typing import Any

from app.errors import ConsentError, InputError, explain
from app.messages.chat import ChatCode
from app.messages.client import SUSPECT_CODES
from app.messages.common import CommonCode
from app.messages.message import Code, Message, printable

log = logging.getLogger(__name__)
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_WRONG_RESULT = "wrong_result"
_PARAMETERS = {"model_not_found": "model", "unsupported_parameter": "tools"}
# Where the usual remedy is a flag of the command line, or a new chat.
_WORDING: dict[Code, str] = {
    ChatCode.NO_TEMPLATE: (
        "This model has no chat template. Give it one with `potluck add {model} --chat-template FILE`, "
        "use /v1/completions, or choose an instruct model."
    ),
    ChatCode.TEMPLATE_FAILED: "The model's chat template failed: {reason}. Change the messages.",
    ChatCode.TEMPLATE_OVER_LIMIT: "The model's chat template needs too much time or memory. Send less.",
    ChatCode.TOO_MANY_TOKENS: (
        "The prompt has {count:,} tokens, and this model's context length leaves room for {limit:,} "
        "before the reply. Shorten it."
    ),
}


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @property
    def text(self) -> str:
        return printable(" ".join(str(self).split()))

    @property
    def verdict(self) -> dict[str, Any]:
        """What every protocol adds to its error, if text that has been sent may be wrong."""
        return {"potluck": {"checked": "suspect"}} if self.code == _WRONG_RESULT else {}

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": self.text, "type": kind, "param": self.param, "code": self.code}}


def wrong(param: str, message: str, code: str = "invalid_value") -> ApiError:
    return ApiError(400, message, code, param)


def unsupported(param: str, what: str = "") -> ApiError:
    message = f"Potluck does not implement {what or repr(param):.100}. Leave it out."
    return wrong(param[:100], message, "unsupported_parameter")


def _worded(message: Message) -> str:
    return message.worded(lambda code: _WORDING.get(code, code.value))


def as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, InputError):
        status = 404 if error.code == "model_not_found" else 400
        return ApiError(status, _worded(error.message), error.code, _PARAMETERS.get(error.code))
    if isinstance(error, ConsentError):
        advice = "Pass that flag to `potluck api`, or agree for good in the app's chat."
        return ApiError(403, f"{error} {advice}", "consent_required")
    message = explain(error)
    if message.code in SUSPECT_CODES:
        return ApiError(503, str(message), _WRONG_RESULT)
    return ApiError(500 if message.code is CommonCode.INTERNAL_ERROR else 503, str(message))


def reported(error: Exception) -> ApiError:
    """For a handler of that exception."""
    if (failure := as_api_error(error)).status == 500:
        log.exception("a request failed")
    return failure
