"""How the node's errors are worded for a client of the API."""

from app.api.errors import as_api_error
from app.errors import ConsentError
from app.messages.client import ClientCode


def test_a_model_that_needs_the_layer_split_is_not_sent_to_the_expert_split():
    error = as_api_error(ConsentError(ClientCode.LAYERS_NEED_CONSENT(needed="9 GB", available="4 GB")))
    assert (error.status, error.code) == (403, "consent_required")
    assert "--split layers" in str(error) and "--split experts" not in str(error)
