import re

import pytest
from starlette.datastructures import Headers

from nodemanager.api.access import Rule, admit
from nodemanager.api.app import ROUTES
from nodemanager.fleet.events import RefusedError
from tests.api.client import bad_fields

EVERYONE = {"stranger", "nobody", "viewer", "requester", "operator"}
# Written out, and not derived from the rules, so that a new route needs a decision here.
ADMITTED = {
    ("GET", "/healthz"): EVERYONE,
    ("GET", "/readyz"): EVERYONE,
    ("GET", "/v1/requests"): {"viewer", "requester"},
    ("GET", "/v1/requests/{id:any}"): {"viewer", "requester"},
    ("POST", "/v1/requests"): {"requester"},
    ("PUT", "/v1/requests/{id:any}"): {"requester"},
    ("PATCH", "/v1/requests/{id:any}"): {"requester"},
    ("DELETE", "/v1/requests/{id:any}"): {"requester"},
    ("POST", "/v1/explain"): {"viewer", "requester"},
    ("GET", "/v1/nodes"): {"viewer"},
    ("GET", "/v1/nodes/{id}"): {"viewer"},
    ("GET", "/v1/nodes/{id}/logs"): {"viewer"},
    ("GET", "/v1/sizes"): {"viewer"},
    ("GET", "/v1/profiles"): {"viewer"},
    ("GET", "/v1/events"): {"viewer"},
    ("GET", "/v1/status"): {"viewer"},
    ("POST", "/v1/nodes/{id}/drain"): {"operator"},
    ("POST", "/v1/nodes/{id}/hold"): {"operator"},
    ("POST", "/v1/nodes/{id}/resume"): {"operator"},
    ("POST", "/v1/nodes/{id}/adopt"): {"operator"},
    ("POST", "/v1/down"): {"operator"},
    ("POST", "/v1/up"): {"operator"},
    ("POST", "/v1/reports"): set(),
}


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.handler.__name__)
def test_each_route_admits_only_its_callers(idle_api, route):
    for name, permission in (("viewer", "view"), ("requester", "request"), ("operator", "operate")):
        idle_api.add_principal(name, allow=[permission])
    path = re.sub(r"\{.*\}", "x", route.path)
    # A sound report, and a bad body for any other route: who is calling must be settled first.
    body = {"instance_id": "i-1", "ok": True} if route.body else None
    replies = {name: idle_api(route.method, path, body, token=None if name == "nobody" else name) for name in EVERYONE}

    admitted = {name for name, reply in replies.items() if reply.status_code not in (401, 403)}
    assert admitted == ADMITTED[route.method, route.path]
    for name in {"stranger", "nobody"} - admitted:
        assert replies[name].status_code == 401
        assert replies[name].headers["WWW-Authenticate"].startswith("Bearer")
        assert "stranger" not in replies[name].text


def test_edits_to_principals_apply_from_the_next_call(idle_api):
    assert idle_api("GET", "/v1/status").status_code == 200
    idle_api.add_principal("ann")
    assert idle_api("GET", "/v1/status").status_code == 401
    assert idle_api("GET", "/v1/status", token="ann").status_code == 200
    assert idle_api("GET", "/openapi.json").status_code == 200


def test_another_roles_entries_are_hidden_and_safe(api, running):
    for role in ("eng/ml", "ops"):
        api("PUT", f"/v1/requests/{role[:3]}", {"cores": 1, "role": role})
    own_node, other_node = (running.boot(name).id for name in ("eng", "ops"))
    api.add_principal("ann", roles=["eng/%"])

    assert api.ids("requests", token="ann") == ["eng"]
    assert api.ids("nodes", token="ann") == [own_node]
    assert {event["role"] for event in api.get("/v1/events", token="ann")["events"]} - {None} == {"eng/ml"}
    assert api("GET", f"/v1/nodes/{other_node}", token="ann").status_code == 404
    for method, body in (("GET", None), ("PATCH", {"time_limit": 1}), ("DELETE", None)):
        assert api(method, "/v1/requests/ops", body, token="ann").status_code == 404
    assert api("PUT", "/v1/requests/ops", {"cores": 1, "role": "ops"}, token="ann").status_code == 403
    assert api.fleet.request("ops").state == "ready"


def test_a_request_without_a_role_gets_the_obvious_one(api):
    def put(name, *roles):
        api.add_principal(name, roles)
        return api("PUT", f"/v1/requests/{name}", {"cores": 1}, token=name)

    assert put("all", "%").json()["role"] == "*"
    assert put("star", "eng", "*").json()["role"] == "*"
    assert put("one", "eng", "eng/%").json()["role"] == "eng"
    assert list(bad_fields(put("two", "eng", "ops"))) == list(bad_fields(put("tree", "eng/%"))) == ["role"]
    assert put("none").status_code == 403
    assert {"all", "star", "one"} <= {event["principal"] for event in api.get("/v1/events", token="all")["events"]}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:1", "Host": "localhost:2"}, 403),
        ({"Origin": "http://example.org", "Host": "example.org"}, 403),
        ({"Host": "127.0.0.1.example.org"}, 403),
        ({"Origin": "http://localhost:2", "Host": "localhost:2"}, 200),
        ({"Host": "[::1]:2"}, 200),
    ],
)
def test_a_web_page_cannot_drive_an_open_api(idle_api, headers, status):
    assert idle_api("POST", "/v1/requests", {"requests": []}, headers=headers).status_code == status


def test_with_principals_the_daemon_may_go_by_any_name(idle_api):
    idle_api.add_principal("ann")
    assert idle_api("GET", "/v1/status", token="ann", headers={"Host": "head.example.org"}).status_code == 200


def test_beyond_loopback_no_principals_means_no_callers():
    with pytest.raises(RefusedError, match="Principal"):
        admit(Rule.VIEW, Headers({"Host": "localhost"}), (), on_loopback=False)
