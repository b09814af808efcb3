"""What the inspector's page is told."""

from tests.support.gateway import until


def listing(gateway, **query):
    return gateway.http.get("/inspector/requests", params=query).json()


def finished(gateway, count):
    """The rows, once this many requests have ended. A stream's last byte comes before its row."""
    until(lambda: listing(gateway)["last"] >= count)
    return listing(gateway)["requests"]


def detail(gateway, row):
    return gateway.http.get(f"/inspector/requests/{row['id']}").json()


def download(gateway, row):
    return gateway.http.get(f"/inspector/requests/{row['id']}/record").text


def everything(gateway):
    """All the text that the inspector and the log give away."""
    rows = listing(gateway)["requests"]
    return f"{rows}{[(detail(gateway, row), download(gateway, row)) for row in rows]}{gateway.log}"
