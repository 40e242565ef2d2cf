"""Requests: asking for room, watching it, extending it and giving it back."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import cast

from fastapi import Response

from nodemanager.api.access import Access, Caller
from nodemanager.api.bodies import json_object
from nodemanager.api.confirmations import confirm_time_limit, is_releasing
from nodemanager.api.documents import CommandDocument, RequestDocument, RequestList, ThroughputDocument
from nodemanager.api.executors import CHANGES, LISTS
from nodemanager.api.jobs import (
    BatchBody,
    ExtensionBody,
    JobBody,
    Submission,
    read_batch,
    read_extension,
    read_named_job,
    read_serial,
)
from nodemanager.api.paging import (
    AFTER,
    LIMIT,
    matches_search,
    numbered_page,
    page,
    page_parameter,
    search_filter,
    search_ids,
    state_filter,
)
from nodemanager.api.problems import shown
from nodemanager.api.routing import Context, Parameter, Route, Unconfirmed, reply
from nodemanager.config.parsers.addresses import is_loopback_url
from nodemanager.fleet.events import Extend, Refusal, RefusedError, Release, Submit
from nodemanager.fleet.views.read_model import NodeView
from nodemanager.model.addresses import is_loopback
from nodemanager.model.job_fields import FieldsError, read_flag
from nodemanager.model.leases import ResourceUse
from nodemanager.model.quantities import MAX_SECONDS, format_seconds
from nodemanager.model.requests import Request, RequestState
from nodemanager.model.throughput import throughput_json

# `extend_by` reads the limit and then sets it, so two at once would lose one's time.
_extending = threading.Lock()

SERIAL = Parameter("serial", read_serial, {"type": "integer"}, "409 unless the request has this `serial`.")
_MINE = Parameter("mine", read_flag, {"type": "boolean"}, "Only those that the calling principal submitted.")
_PAGE = page_parameter("as ready, placed and waiting ones, each oldest first, and then ended ones, latest first")


def list_requests(context: Context) -> Response:
    """List the requests of the caller's roles."""
    fleet, query, may_use = context.fleet, context.query, cache(context.caller.may_use)
    states = query.get("state") or set(RequestState)

    def still_wanted(request_id: str) -> Request | None:
        request = fleet.request(request_id)
        if request and request.state in states and may_use(request.needs.role):
            return request
        return None

    if "page" not in query:
        return reply(request_list(context, *page(_candidates(context, states), query, still_wanted)))
    is_narrowed = not context.caller.has_every_role or query.get("search") or query.get("mine")
    among = set(_candidates(context, states)) if is_narrowed else None
    ranks, place = numbered_page(fleet.request_ranks(states, among), query)
    requests = [request for *_, request_id in ranks if (request := still_wanted(request_id))]
    return reply(request_list(context, requests, None).model_copy(update={"page": place}))


def get_request(context: Context) -> Response:
    """Show a request."""
    return _show(context, 200)


def put_request(context: Context) -> Response:
    """Ask for room on a node. The same body again changes nothing."""
    submission = read_named_job(context.path["id"], json_object(context.body), context.caller)
    return _show(context, _submit(context, [submission]))


def post_requests(context: Context) -> Response:
    """Make many requests, all or none."""
    submissions = read_batch(json_object(context.body), context.caller)
    status = _submit(context, submissions)
    documents = _documents(context, (find_request(context, each.job.id) for each in submissions))
    # One at a time, as no other thread runs while pydantic writes, and a whole batch takes a tenth of a second.
    rows = ",".join(document.model_dump_json() for document in documents)
    return Response(f'{{"requests":[{rows}],"next":null}}', status, media_type="application/json")


def extend_request(context: Context) -> Response | Unconfirmed:
    """Give a request more time or scratch. 202: a new time limit is stored, but its node has not confirmed it."""
    extension = read_extension(json_object(context.body))
    with _extending:
        request = find_request(context, context.path["id"])
        time_limit = _new_limit(request, extension, context.fleet.now())
        context.fleet.call(
            Extend(request.id, time_limit, context.caller.name, extension.scratch, extension.max_scratch)
        )
    if time_limit is None:
        return _show(context, 200)
    return confirm_time_limit(context.fleet, request.id, partial(_show, context))


def release_request(context: Context) -> Response:
    """End a request and free its room. Repeating this changes nothing."""
    if (job := context.fleet.accepted_job(context.path["id"])) and context.caller.may_use(job.needs.role):
        raise RefusedError(Refusal.UNAVAILABLE, f"request {job.id} is still being admitted; try again shortly")
    request = find_request(context, context.path["id"])
    context.fleet.call(Release(request.id, context.caller.name, serial_meant(context, request)))
    return get_request(context)


def serial_meant(context: Context, request: Request) -> int:
    """Return the serial that the caller names, or else that of the request which they were allowed to act on."""
    return int(context.query.get("serial", request.serial))


def _show(context: Context, status: int) -> Response:
    request = find_request(context, context.path["id"])
    return reply(next(_documents(context, [request])), status)


def _is_emulated(context: Context) -> bool:
    cloud = context.fleet.setup().settings.cloud
    return cloud.simulated or is_loopback_url(cloud.endpoint_url or "")


def _candidates(context: Context, states: set[RequestState]) -> list[str]:
    """Return the ids that may be listed. Indexes give them, as looking up 100,000 requests would take seconds."""
    fleet, caller, query = context.fleet, context.caller, context.query
    principal = caller.name if query.get("mine") else None
    visible = fleet.request_ids(states, None if caller.has_every_role else caller.may_use, principal)
    if not query.get("search"):
        return visible
    by_role = fleet.request_ids(states, lambda role: matches_search(query, role) and caller.may_use(role), principal)
    return list({*search_ids(query, visible), *by_role})


def _submit(context: Context, submissions: list[Submission]) -> int:
    jobs = tuple(each.job for each in submissions)
    replaces = {each.job.id: each.replaces for each in submissions if each.replaces}
    new_ids = cast(set[str], context.fleet.call(Submit(jobs, context.caller.name, replaces, context.caller.roles)))
    return 201 if new_ids else 200


def find_request(context: Context, request_id: str) -> Request:
    """Return the request, or refuse with 404 if it does not exist or is another role's."""
    request = context.fleet.request(request_id)
    if request is None or not context.caller.may_use(request.needs.role):
        raise RefusedError(Refusal.NOT_FOUND, f"there is no request {shown(request_id)}")
    return request


def _new_limit(request: Request, extension: ExtensionBody, now: float) -> float | None:
    if extension.extend_by is None:
        return extension.time_limit
    if request.time_limit is None:
        raise RefusedError(Refusal.CONFLICT, f"request {request.id} has no time limit to extend")
    had = request.time_limit
    if request.ready_at is not None:  # it may have outlived its limit
        lasts = max(request.grace_until or now, now) - request.ready_at
        had = had if lasts <= had else math.ceil(lasts)
    total = had + extension.extend_by
    if total > MAX_SECONDS:
        raise FieldsError({"extend_by": f"would take the time limit past {format_seconds(MAX_SECONDS)}"})
    return total


def request_list(context: Context, requests: list[Request], cursor: str | None) -> RequestList:
    return RequestList(requests=list(_documents(context, requests)), next=cursor)


def _documents(context: Context, requests: Iterable[Request]) -> Iterator[RequestDocument]:
    fleet, find_node, emulated = context.fleet, cache(context.fleet.node), _is_emulated(context)
    return (_document(each, context.caller, fleet.cost_of(each), find_node, emulated) for each in requests)


def _use(request: Request, view: NodeView | None) -> ResourceUse:
    """Return what the node last reported of a running request, or what was kept of that at its end."""
    heartbeat = view.heartbeat if view and request.state is not RequestState.ENDED else None
    lease = heartbeat.leases.get(request.directory or "") if heartbeat else None
    return lease.use.with_peaks(request.use) if lease else request.use


def _document(
    request: Request, caller: Caller, cost: float | None, find_node: Callable[[str], NodeView | None], emulated: bool
) -> RequestDocument:
    needs, is_open = request.needs, request.state is not RequestState.ENDED
    view = find_node(request.node) if request.node else None
    # Once a request has ended, its node's address may be someone else's.
    reachable = view.node if view and is_open else None
    address = (reachable.public_address or reachable.address) if reachable else None
    use, throughput = _use(request, view), throughput_json(view.node.shape.throughput) if view else None
    return RequestDocument(
        id=request.id,
        state=request.state,
        reason=request.reason,
        serial=request.serial,
        end_cause=request.end_cause,
        # Slurm's users are no principals, and `squeue` shows them to anyone.
        principal=request.principal if needs.pool else caller.name_to_show(request.principal),
        client_timeout=request.job.client_timeout,
        command=CommandDocument.model_validate(request.command) if request.command else None,
        exit_status=request.command.exit_status if request.command else None,
        cores=needs.cores,
        ram_bytes=needs.ram_bytes,
        scratch_bytes=request.scratch_bytes,
        max_scratch_bytes=request.max_scratch_bytes,
        wanted_scratch_bytes=request.wanted_scratch_bytes if is_open else None,
        growth_reason=request.growth_reason if is_open else None,
        gpus=needs.gpus,
        arch=needs.arch,
        size=needs.size,
        role=needs.role,
        preemptible=needs.preemptible,
        exclusive=needs.exclusive,
        time_limit=request.time_limit,
        disks=list(needs.disks),
        ssh_key=request.job.ssh_key,
        node=request.node,
        address=reachable.address if reachable else None,
        public_address=reachable.public_address if reachable else None,
        address_is_made_up=emulated and address is not None and not is_loopback(address),
        user=request.user,
        host_keys=list(reachable.host_keys) if reachable else [],
        scratch_path=request.scratch_path,
        scratch_used_bytes=use.scratch_used_bytes,
        scratch_peak_bytes=use.scratch_peak_bytes,
        ram_peak_bytes=use.ram_peak_bytes,
        disk_paths=dict(request.disk_paths),
        price=view.node.shape.price if view else None,
        cost=cost and round(cost, 8),
        throughput=ThroughputDocument.model_validate(throughput) if throughput else None,
        check_in_seconds=view.heartbeat.interval if view and view.heartbeat else None,
        releasing=view is not None and is_releasing(request, view.node),
        created_at=request.created_at,
        ready_at=request.ready_at,
        expires_at=request.expires_at,
        ended_at=request.ended_at,
    )


_ALL = "/v1/requests"
_ONE = "/v1/requests/{id:any}"

ROUTES = (
    Route(
        "GET",
        _ALL,
        Access.VIEW_OR_REQUEST,
        list_requests,
        {200: RequestList},
        query=(state_filter(RequestState), search_filter("id or role"), _MINE, AFTER, _PAGE, LIMIT),
        executor=LISTS,
    ),
    Route(
        "POST",
        _ALL,
        Access.REQUEST,
        post_requests,
        {200: RequestList, 201: RequestList},
        errors=(409, 422),
        body=BatchBody,
        executor=CHANGES,
    ),
    Route("GET", _ONE, Access.VIEW_OR_REQUEST, get_request, {200: RequestDocument}, errors=(404,)),
    Route(
        "PUT",
        _ONE,
        Access.REQUEST,
        put_request,
        {200: RequestDocument, 201: RequestDocument},
        errors=(409, 422),
        body=JobBody,
        executor=CHANGES,
    ),
    Route(
        "PATCH",
        _ONE,
        Access.REQUEST,
        extend_request,
        {200: RequestDocument, 202: RequestDocument},
        errors=(404, 409, 422),
        body=ExtensionBody,
        executor=CHANGES,
    ),
    Route(
        "DELETE",
        _ONE,
        Access.REQUEST,
        release_request,
        {200: RequestDocument},
        errors=(404, 409),
        query=(SERIAL,),
        executor=CHANGES,
    ),
)
