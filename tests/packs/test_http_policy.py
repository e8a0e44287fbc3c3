"""Addresses and hosts are judged here by pure functions: nothing is looked up or connected to."""

import base64
import html
import json
import subprocess
import sys
from urllib.parse import quote, quote_plus

import pytest

from pacc import ToolError
from pacc_tools import http
from pacc_tools.http._policy import (
    HostPattern,
    HttpPolicy,
    Origin,
    Scrubber,
    address_of,
    canonical,
    is_public,
)

PRIVATE = """
    127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0x7f.1 0 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.0.7
    100.64.0.1 192.0.0.192 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::10.0.0.1 fe80::1 fe80::1%1
    fd00::1 fec0::1 ff0e::1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1
"""


def origin(host, port=443, scheme="https"):
    return Origin(scheme, canonical(host), port)


def test_addresses_are_classified_in_any_spelling():
    assert [host for host in PRIVATE.split() if is_public(address_of(host))] == []
    assert all(
        is_public(address_of(host)) for host in ("8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::808:808", "2600::1")
    )
    assert address_of("1e100.example") is None


@pytest.mark.parametrize(
    ("pattern", "target", "matches"),
    [
        ("Example.com", origin("example.COM.", 8443), True),
        ("example.com", origin("a.example.com"), False),
        ("example.com", origin("example.com.other.test"), False),
        ("*.example.com", origin("a.b.example.com"), True),
        ("*.example.com", origin("example.com"), False),
        ("*.example.com", origin("badexample.com"), False),
        ("*.0.1", origin("10.0.0.1"), False),
        ("example.com:8443", origin("example.com"), False),
        ("https://example.com/", origin("example.com", 80, "http"), False),
        ("::1", origin("0:0::1"), True),
        ("[::1]:443", origin("::1"), True),
    ],
)
def test_host_patterns(pattern, target, matches):
    assert HostPattern.parse(pattern).matches(target) is matches


@pytest.mark.parametrize(
    ("settings", "host", "found", "usable"),
    [
        ({"allow": ["*"]}, "10.0.0.1", ["10.0.0.1"], []),
        ({"allow": ["*"]}, "localhost", ["127.0.0.1"], []),
        ({"allow": ["*", "10.0.0.1:80"]}, "10.0.0.1", ["10.0.0.1"], []),
        ({"allow": ["a.test", "10.0.0.1"]}, "a.test", ["10.0.0.1"], []),
        ({"allow": ["a.test"]}, "a.test", ["::ffff:10.0.0.1", "8.8.8.8"], ["8.8.8.8"]),
        (
            {"allow": ["a.test"], "private_networks": ["10.0.0.0/8"]},
            "a.test",
            ["::1", "10.0.0.1"],
            ["10.0.0.1"],
        ),
        ({"allow": ["10.0.0.1"]}, "10.1", ["10.0.0.1"], ["10.0.0.1"]),
        ({"allow": ["localhost"]}, "localhost", ["::1", "10.0.0.1"], ["::1"]),
    ],
)
def test_private_addresses_must_be_listed(settings, host, found, usable):
    arguments = origin(host), list(map(address_of, found))
    if usable:
        assert list(map(str, HttpPolicy(settings).usable(*arguments))) == usable
    else:
        with pytest.raises(ToolError, match="not a public address"):
            HttpPolicy(settings).usable(*arguments)


def test_configured_headers_need_https_unless_told_otherwise():
    policy = HttpPolicy({"allow": ["*"], "headers": {"a.test": {"X-A": "1"}, "http://b.test": {"X-B": "2"}}})
    assert policy.headers_for(origin("a.test")) == {"x-a": "1"}
    assert policy.headers_for(origin("b.test", 80, "http")) == {"x-b": "2"}
    with pytest.raises(ToolError, match="not sent unencrypted"):
        policy.headers_for(origin("a.test", 80, "http"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"allow": []}, "needs the hosts"),
        ({"alow": []}, "Did you mean `allow`"),
        ({"allow": "a.test"}, "must be a list"),
        ({"allow": ["https://me:hunter2@a.test/v1"]}, "`a.test/v1`, which is not a host"),
        ({"allow": ["a.test:99999"]}, "not a host"),
        ({"timeout": 0}, "seconds above 0"),
        ({"max_bytes": True}, "bytes above 0"),
        ({"private_networks": ["lan"]}, "not an address"),
        ({"headers": {"Authorization": "hunter2"}}, "tables of strings"),
        ({"headers": {"*": {"X-Key": "hunter2"}}}, "any host"),
        ({"headers": {"a.test": {"X-Key": "${PACC_UNSET}"}}}, "`PACC_UNSET`, which is not set"),
        ({"headers": {"a.test": {"X-Key": "Bearer $TOKEN"}}}, "misspelt variable"),
        ({"headers": {"a.test": {"X-Key": "hunter2\r\nX: 1"}}}, "line break"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message) as caught:
        http.tools({"allow": ["a.test"], **settings})
    assert "hunter2" not in str(caught.value)


def test_secrets_are_scrubbed_in_the_spellings_of_an_echo():
    secret = 'aB3/x+y= "z"&9'
    scrubber = Scrubber([secret, "12345678"])
    for form in (
        secret.lower(),
        quote(secret),
        quote_plus(secret),
        json.dumps(secret)[1:-1],
        html.escape(secret),
    ):
        assert scrubber.text(f"<{form}>") == "<[secret]>"
    for before in ("", "a", "ab"):
        assert "[secret]" in scrubber.text(base64.b64encode(f"{before}{secret}!".encode()).decode())
    assert scrubber.value({secret: [12345678, 5, None]}) == {"[secret]": ["[secret]", 5, None]}


def test_making_the_tools_imports_no_http_library():
    code = (
        "import sys, pacc_tools.http as h; h.tools({'allow': ['a.test']}); sys.exit('httpx2' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
