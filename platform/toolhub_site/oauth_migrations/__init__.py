"""The migrations of django-oauth-toolkit, with its first 22 squashed: one by one, they nearly double a first start.

The library's own folder is part of this package, so the migrations of its later versions apply as they are.
"""

from oauth2_provider import migrations

__path__ = [*__path__, *migrations.__path__]
