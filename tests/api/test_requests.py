from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from urllib.parse import quote

from nodemanager.fleet.requests import intake
from nodemanager.model.quantities import GIB
from tests.support.waiting import wait_for


def batch(*ids, **fields):
    return {"requests": [{"id": request_id, "cores": 1, **fields} for request_id in ids]}


def test_a_request_from_put_to_delete(api, running):
    created = api("PUT", "/v1/requests/a", {"cores": 2, "scratch": 50, "time_limit": "4h"})
    assert (created.status_code, created.json()["scratch_bytes"]) == (201, 50 * GIB)

    running.boot("a")
    ready = api.get("/v1/requests/a")
    assert ready["state"] == "ready"
    node = api.get(f"/v1/nodes/{ready['node']}")
    assert (node["requests"], node["state"], node["known"]) == (["a"], "ready", True)
    assert ready["address"] and ready["scratch_path"]
    assert (ready["address"], ready["price"]) == (node["address"], node["price"])
    assert datetime.fromisoformat(ready["expires_at"]) - datetime.fromisoformat(ready["ready_at"]) == timedelta(hours=4)

    first, again = api("DELETE", "/v1/requests/a"), api("DELETE", "/v1/requests/a")
    assert (first.status_code, first.json()["state"], first.json()["address"]) == (200, "ended", None)
    assert (again.status_code, again.json()) == (200, first.json())


def test_the_same_request_again_is_200_and_another_409(api):
    bodies = [{"cores": 1, "ram": 1}, {"id": "a", "cores": "1", "ram": "1024M", "size": None}, {"cores": 2}]
    assert [api("PUT", "/v1/requests/a", body).status_code for body in bodies] == [201, 200, 409]


def test_an_odd_id_comes_back_as_it_went(api):
    odd = "données 1?#%2F+"
    assert api("PUT", f"/v1/requests/{quote(odd)}", {"cores": 1}).json()["id"] == odd


def test_a_batch_is_all_or_nothing(api):
    assert api("POST", "/v1/requests", batch("b", "a")).status_code == 201
    assert api("POST", "/v1/requests", batch("a")).status_code == 200
    assert api("POST", "/v1/requests", batch()).status_code == 200
    assert api("POST", "/v1/requests", batch("c", "a", ram=1)).status_code == 409
    too_large = {"requests": [{"id": "c", "cores": 1}, {"id": "d", "cores": 50_000}]}
    assert api("POST", "/v1/requests", too_large).status_code == 422
    assert api.ids("requests") == ["a", "b"]


def test_a_large_batch_is_answered_with_all_of_its_requests(api):
    ids = [f"job-{number}" for number in range(130)]
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda _: api("POST", "/v1/requests", batch(*ids, exclusive=True)), range(2)))
    assert sorted(reply.status_code for reply in replies) == [200, 201]
    for reply in replies:
        assert ([each["id"] for each in reply.json()["requests"]], reply.json()["next"]) == (ids, None)


def test_a_release_that_overtakes_its_batch_is_to_be_sent_again(api, running, monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        with monkeypatch.context() as patch:
            patch.setattr(intake, "admit_a_part", lambda state: 1)
            reply = pool.submit(api, "POST", "/v1/requests", batch(*(f"job-{n}" for n in range(60)), exclusive=True))
            wait_for(lambda: api("DELETE", "/v1/requests/job-59").status_code == 503, "the batch to be stored")
        assert reply.result().status_code == 201
    assert api("DELETE", "/v1/requests/job-59").json()["state"] == "ended"


def test_extending_sets_or_adds_and_loses_nothing(api):
    api("PUT", "/v1/requests/a", {"cores": 1, "time_limit": "1h"})
    assert api("PATCH", "/v1/requests/a", {"time_limit": "6h"}).json()["time_limit"] == 6 * 3600
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: api("PATCH", "/v1/requests/a", {"extend_by": "1h"}), range(8)))
    assert api("PATCH", "/v1/requests/a", {"extend_by": "3650d"}).status_code == 400
    assert api.get("/v1/requests/a")["time_limit"] == 14 * 3600


def test_what_cannot_be_extended(api):
    api("PUT", "/v1/requests/endless", {"cores": 1})
    api("PUT", "/v1/requests/over", {"cores": 1, "time_limit": 60})
    api("DELETE", "/v1/requests/over")
    replies = [api("PATCH", f"/v1/requests/{name}", {"extend_by": 60}) for name in ("endless", "over", "missing")]
    assert [reply.status_code for reply in replies] == [409, 409, 404]


def test_pages_neither_repeat_nor_skip_while_the_list_changes(api):
    api("POST", "/v1/requests", batch("h", "b", "f", "d"))
    first = api.get("/v1/requests?limit=2")
    api("POST", "/v1/requests", batch("a", "c"))
    second = api.get(f"/v1/requests?limit=2&after={first['next']}")
    assert [row["id"] for row in first["requests"] + second["requests"]] == ["b", "d", "f", "h"]
    assert second["next"] is None


def test_a_page_holds_a_thousand_and_filters_look_past_it(api):
    api("POST", "/v1/down")  # so that nothing is planned or launched
    api("POST", "/v1/requests", batch(*(f"{number:04}" for number in range(1_002))))
    api("DELETE", "/v1/requests/1001")
    assert api.get("/v1/requests")["next"] == "0999"
    assert api.ids("requests", "state=ended") == ["1001"]
    assert api.ids("requests", "state=waiting,placed,ready&after=0999") == ["1000"]
