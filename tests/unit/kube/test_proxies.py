import pytest

from stowage.errors import StowageError
from stowage.kube.auth.proxies import proxy_for


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.example.org", "", False),
        ("api.example.org", "*", True),
        ("api.example.org", "other.org, EXAMPLE.org ", True),
        ("example.org", "example.org", True),
        ("example.org", ".example.org", False),
        ("example.org", "*.example.org", False),
        ("api.example.org", "*.example.org", True),
        ("badexample.org", "example.org", False),
        ("api.example.org", "example.org:443", True),
        ("api.example.org:6443", "example.org:443", False),
        ("api.example.org", "10.0.0.0/8,:443,a/b,,", False),
        ("10.96.0.1", "10.96.0.0/12", True),
        ("10.96.0.1", "10.97.0.0/16,fd00::/8,0.1", False),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]", "fd00:0::1", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("[fd00::1]:6443", "[fd00::1]:443", False),
        ("[::1]", "", True),
        ("127.1.2.3", "", True),
    ],
)
def test_no_proxy_is_read_by_the_rules_of_go(host, no_proxy, direct):
    proxy = proxy_for(f"https://{host}", "", {"HTTPS_PROXY": "proxy:3128", "NO_PROXY": no_proxy})

    assert (proxy and str(proxy)) == (None if direct else "http://proxy:3128")


def test_a_plain_server_goes_by_http_proxy():
    environment = {"HTTPS_PROXY": "secure:1", "http_proxy": "plain:2"}

    assert str(proxy_for("http://example.org", "", environment)) == "http://plain:2"


def test_a_proxy_that_cannot_be_used_is_refused_only_if_the_server_needs_it():
    socks = {"HTTPS_PROXY": "socks5://me:secret@proxy:1080"}

    assert proxy_for("https://localhost", "", socks) is None
    with pytest.raises(StowageError, match=r"^HTTPS_PROXY names a SOCKS proxy"):
        proxy_for("https://example.org", "", socks)
    with pytest.raises(StowageError, match="proxy-url must be written as") as refusal:
        proxy_for("https://example.org", "http://me:secret@proxy:port", {})
    assert "secret" not in str(refusal.value)
