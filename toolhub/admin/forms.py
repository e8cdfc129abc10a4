"""The forms of admin pages."""

from toolhub.web.forms import *  # noqa: F403
