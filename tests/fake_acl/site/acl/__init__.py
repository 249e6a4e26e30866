"""The fake pyACL. It has the calls that the project uses, and those needed to test its strictness."""

from . import aclnn, mdl, rt, state
from .lifecycle import finalize, init
from .mdl import create_data_buffer, destroy_data_buffer, update_data_buffer

__all__ = [
    "create_data_buffer",
    "destroy_data_buffer",
    "finalize",
    "get_recent_err_msg",
    "get_soc_name",
    "init",
    "mdl",
    "rt",
    "update_data_buffer",
]

aclnn.attach()


def get_soc_name():
    return state.settings.soc_name


def get_recent_err_msg():
    message = vars(state.thread).pop("message", None)
    # pyACL decodes strictly, so a message that is not UTF-8 raises.
    return message and (message.encode() + b"\xff" * state.settings.invalid_error_text).decode()
