"""The settings that workers and executors share. This module is light."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class ServiceOptions(Struct, frozen=True, kw_only=True):
    create_topics: Annotated[
        bool, Meta(description="create the topics that it reads and writes, if missing")
    ] = False
    partitions: Annotated[int, Meta(ge=1, description="partitions of a created topic")] = 6
    http_port: Annotated[
        int | None, Meta(description="serve /healthz, /readyz and /metrics on this port")
    ] = None
    http_host: Annotated[str, Meta(description="the address to serve them on")] = "127.0.0.1"
    session_timeout_seconds: Annotated[
        float, Meta(ge=1, le=1800, description="silence after which its partitions move")
    ] = 10.0
    outage_seconds: Annotated[
        float, Meta(ge=0, description="how long to retry a failing cluster before exiting")
    ] = 300.0
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Meta(description="the least level logged")
    ] = "info"
