"""Failures as OpenAI's clients expect them."""

from typing import Any

from app.errors import ConsentError, InputError, PotluckError, explain
from app.messages.common import CommonCode

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_PARAMETERS = {"model_not_found": "model", "unsupported_parameter": "tools"}


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        message = str(PotluckError(str(self)))
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}


def as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, InputError):
        status = 404 if error.code == "model_not_found" else 400
        return ApiError(status, str(error), error.code, _PARAMETERS.get(error.code))
    if isinstance(error, ConsentError):
        advice = "To use other PCs, agree for good in the app's chat, or run `potluck api --split experts`."
        return ApiError(403, f"{error} {advice}", "consent_required")
    message = explain(error)
    return ApiError(500 if message.code is CommonCode.INTERNAL_ERROR else 503, str(message))
