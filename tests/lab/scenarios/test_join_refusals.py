"""A wrong pin, a bad token and a dead server are told apart, before the host is changed."""

import pytest

from lab import cluster, keys, network, nodeready, observe, tokens

pytestmark = pytest.mark.usefixtures("debian13")

CAUSES = ("cluster.reachable", "cluster.ca", "cluster.token")


def assert_refused(join: list[str], cause: str) -> None:
    before = observe.state() | observe.invocations("containerd")

    report = nodeready.run("join", "--yes", "--", *join)

    assert (report.code, report.changed) == (1, False)
    assert [check for check in CAUSES if report.status(check) == "fail"] == [cause]
    assert observe.differences(before, observe.state() | observe.invocations("containerd")) == []
    assert observe.images() == {}
    assert not cluster.get("nodes").get("items")


def test_wrong_pin() -> None:
    other_ca = keys.pin(keys.folder() / "ca.crt")
    assert_refused(tokens.join_command(tokens.issue(), pin=other_ca), "cluster.ca")


def test_expired_token() -> None:
    token = tokens.issue()
    tokens.expire(token)
    assert_refused(tokens.join_command(token), "cluster.token")


def test_token_with_a_wrong_secret() -> None:
    mistyped = tokens.Token(id=tokens.issue().id)
    assert_refused(tokens.join_command(mistyped), "cluster.token")


def test_dead_server() -> None:
    closed = f"{network.LAB_ADDRESS}:6444"
    assert_refused(tokens.join_command(tokens.issue(), server=closed), "cluster.reachable")
