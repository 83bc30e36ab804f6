import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from langchain_middlewares._core.schemas import describe, schema_errors


def test_local_references_are_followed():
    schema = {"properties": {"n": {"type": "integer"}, "child": {"$ref": "#"}}, "required": ["n"]}
    assert list(map(describe, schema_errors({"child": {"n": "x"}}, schema))) == [
        "child.n: 'x' is not of type 'integer'",
        "args: 'n' is a required property",
    ]


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_remote_reference_is_never_fetched(keyword):
    fetched = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with pytest.raises(ValueError, match=r"schema\.json', which is not part of it"):
                schema_errors({}, {keyword: f"http://127.0.0.1:{server.server_port}/schema.json"})
        finally:
            server.shutdown()
    assert fetched == []
