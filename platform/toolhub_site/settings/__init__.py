"""Django settings. Users set only the TOOLHUB_* variables, none of which is required."""

from toolhub_site.settings.api import *  # noqa: F403
from toolhub_site.settings.core import *  # noqa: F403
from toolhub_site.settings.logs import *  # noqa: F403
from toolhub_site.settings.oauth import *  # noqa: F403
from toolhub_site.settings.web import *  # noqa: F403
