"""The settings of a source whose server people sign in to from a browser."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from toolhub.contracts import Config, Mark


class SignInConfig(Config):
    oauth: Annotated[Literal["", "platform", "tenant", "member"], Mark.ADDRESS] = ""
    """For a server that demands OAuth: who signs in to it. Once for all, each tenant, or each member."""
    oauth_client_id: Annotated[str, Mark.CONNECTION] = ""
    """Only where the server does not let clients register by themselves."""
    oauth_client_secret: Annotated[str, Mark.SECRET] = ""
    """That client's secret, if it has one."""
    oauth_scope: Annotated[str, Field(max_length=2000)] = ""
    """The scopes to ask for, with spaces between. By default, those that the server names."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.oauth and (self.oauth_client_id or self.oauth_client_secret or self.oauth_scope):
            raise ValueError("Set oauth to say who signs in: platform, tenant or member")
        if self.oauth_client_secret and not self.oauth_client_id:
            raise ValueError("oauth_client_secret needs an oauth_client_id")
        return self
