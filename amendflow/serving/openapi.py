"""The requests in the OpenAPI page. FastAPI cannot describe bodies that it does not parse."""

from typing import Any

from amendflow.serving.messages import Addition, Batch, Message, NewNode, Node


def with_requests(openapi: dict[str, Any], example: dict[str, Any], needs_token: bool) -> dict[str, Any]:
    """`openapi` with a schema for each body, and an example made of one node that the model answers."""
    together = {"nodes": [{"id": example["id"], "features": example["features"]}], "edges": example["edges"]}
    paths = openapi["paths"]
    for path, schema, shown in (
        ("/predict", Node.model_json_schema(), example),
        ("/predict/batch", _with_nodes(Batch, Node), together),
        ("/nodes", _with_nodes(Addition, NewNode), together),
    ):
        if path in paths:
            content = {"application/json": {"schema": schema, "example": shown}}
            paths[path]["post"]["requestBody"] = {"required": True, "content": content}
    if "/nodes" in paths:
        key = {"name": "Idempotency-Key", "in": "header", "description": "Requests with the same key count once."}
        paths["/nodes"]["post"]["parameters"] = [key | {"schema": {"type": "string"}}]
    if needs_token:
        openapi["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        paths["/nodes"]["post"]["security"] = [{"token": []}]
    return openapi


def _with_nodes(whole: type[Message], node: type[Message]) -> dict[str, Any]:
    schema = whole.model_json_schema()
    schema["properties"]["nodes"]["items"] = node.model_json_schema()
    return schema
