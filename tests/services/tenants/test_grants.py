import tracemalloc

from toolhub.models import Source, Tool
from toolhub.services.tenants import grants


def test_a_sources_settings_are_not_read_again_for_each_of_its_tools(platform, make_source, make_tenant):
    tools = {f"get{n}": {"path": f"/{n}"} for n in range(100)}
    source, tenant = make_source("api", kind="http", base_url="https://api.example", tools=tools), make_tenant()
    Source.objects.filter(pk=source.pk).update(config=source.config | {"document": "x" * 1_000_000})
    tool_ids = list(Tool.objects.filter(source=source).values_list("pk", flat=True))
    tracemalloc.start()
    try:
        grants.grant_tool_ids(platform, tenant, tool_ids)
        grants.switch_tools(platform, tenant, tool_ids, enabled=False)
        assert tenant.grants.filter(enabled=False).count() == 100
        grants.withdraw_tools(platform, tenant, tool_ids)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
