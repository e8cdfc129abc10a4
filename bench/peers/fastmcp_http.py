"""FastMCP at its fastest in front of an HTTP service: stateless, JSON replies, one shared client, no keys or log."""

import sys

import httpx2
import uvicorn
from fastmcp import FastMCP

server = FastMCP("peer")
client = httpx2.AsyncClient(base_url=sys.argv[2], limits=httpx2.Limits(max_keepalive_connections=100))


@server.tool(output_schema=None)
async def get_invoice(id: str, expand: str) -> str:
    return (await client.get(f"/invoices/{id}", params={"expand": expand})).text


@server.tool(output_schema=None)
async def list_invoices() -> str:
    return (await client.get("/list")).text


@server.tool(output_schema=None)
async def export_invoices() -> str:
    return (await client.get("/list-all")).text


@server.tool(output_schema=None)
async def add_invoice(customer: str, total: int) -> str:
    return (await client.post("/invoices", json={"customer": customer, "total": total})).text


if __name__ == "__main__":
    app = server.http_app(json_response=True, stateless_http=True)
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
