import base64
import json
import urllib.error
import urllib.request

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(url, body=None, headers=None, method=None):
    """Returns the status and the JSON. A body of bytes goes as it is."""
    assert url.startswith("http://127.0.0.1:")
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})}, method=method)
    try:
        response = OPENER.open(request, timeout=100)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.loads(response.read() or "null")


def wrapped(content):
    """Base64 in lines, as Ruby and the base64 command write it."""
    return base64.encodebytes(content if isinstance(content, bytes) else content.encode()).decode()
