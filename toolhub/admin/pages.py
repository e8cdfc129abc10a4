"""Admin pages whose forms write through the services."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from toolhub.models import ApiKey, Call, SandboxRoot, Tenant, Tool
from toolhub.services import grants, keys, roots, tenants
from toolhub.services.actors import Actor
from toolhub.services.errors import ServiceError


def _actor(request: HttpRequest) -> Actor:
    assert isinstance(request.user, User)
    return Actor.of_user(request.user)


class ServiceForm(forms.ModelForm[Any]):
    """Saves while it validates, because only the service knows all that can be wrong."""

    request: HttpRequest

    def write(self, actor: Actor, data: dict[str, Any]) -> Model:
        raise NotImplementedError

    def _post_clean(self) -> None:
        if self.errors:
            return
        try:
            with transaction.atomic():
                self.instance = self.write(_actor(self.request), dict(self.cleaned_data))
        except ServiceError as error:
            for problem in error.problems:
                field = str(problem.path[0]) if problem.path else ""
                self.add_error(field if field in self.fields else None, problem.message)


class ServiceAdmin(ModelAdmin):
    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return type("Form", (super().get_form(request, obj, change, **kwargs),), {"request": request})

    def save_model(self, request: HttpRequest, obj: Model, form: Any, change: Any) -> None:
        """The form has saved."""

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: Any) -> None:
        """The form has saved."""

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class TenantForm(ServiceForm):
    tools = forms.ModelMultipleChoiceField(
        Tool.objects.filter(source__tenant=None, state=Tool.State.ACTIVE).select_related("source"),
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        required=False,
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["tools"] = list(self.instance.grants.filter(enabled=True).values_list("tool", flat=True))

    def write(self, actor: Actor, data: dict[str, Any]) -> Tenant:
        tools = data.pop("tools")
        new = self.instance.pk is None
        tenant = tenants.create_tenant(actor, data) if new else tenants.update_tenant(actor, self.instance, data)
        chosen = {tool.pk for tool in tools}
        grants.grant_tools(actor, tenant, [str(tool) for tool in tools])
        grants.switch_tools(actor, tenant, chosen, enabled=True)
        grants.switch_tools(actor, tenant, set(self.initial.get("tools", ())) - chosen, enabled=False)
        return tenant


@admin.register(Tenant)
class TenantAdmin(ServiceAdmin):
    form = TenantForm
    fields = ["slug", "name", "instructions", "rate_limit", "suspended", "tools"]
    list_display = ["slug", "name", "url", "suspended"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["slug"] if obj else []


class RootForm(ServiceForm):
    def write(self, actor: Actor, data: dict[str, Any]) -> SandboxRoot:
        if self.instance.pk:
            return roots.update_root(actor, self.instance, data)
        return roots.create_root(actor, data.pop("tenant"), data)


@admin.register(SandboxRoot)
class RootAdmin(ServiceAdmin):
    form = RootForm
    fields = ["tenant", "name", "path", "writable"]
    list_display = ["tenant", "name", "path", "writable"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["tenant", "name"] if obj else []


class KeyForm(ServiceForm):
    def write(self, actor: Actor, data: dict[str, Any]) -> ApiKey:
        issued = keys.create_key(actor, data.pop("tenant"), data)
        messages.warning(self.request, f"Copy the key now; it is not shown again: {issued.token}")
        return issued.key


@admin.register(ApiKey)
class KeyAdmin(ServiceAdmin):
    form = KeyForm
    fields = ["tenant", "name", "read_only", "expires_at"]
    list_display = ["name", "hint", "tenant", "status", "last_used_at"]
    actions = ["revoke"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, selected: QuerySet[ApiKey]) -> None:
        for key in selected:
            keys.revoke_key(_actor(request), key)


@admin.register(Call)
class CallAdmin(ServiceAdmin):
    list_display = ["at", "tenant", "caller", "tool", "outcome", "count", "duration_ms"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
