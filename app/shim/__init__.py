"""The node's side of the shim in `preload/`, whose library is installed here."""
