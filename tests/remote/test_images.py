"""Images from docker-registry, which asks for tokens that nginx hands out."""

import base64
import json
import subprocess
import time

import pytest

from tests.builders import archives
from tests.command import run
from tests.gpu_code import fatbin, library
from tests.oracles import tool
from tests.remote.servers import PASSWORD, USER, free_port, nginx, serving
from tests.trees import write

pytestmark = pytest.mark.oracle


def token(folder, *access):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    certificate = "".join((folder / "cert.pem").read_text().splitlines()[1:-1])
    rights = [{"type": "repository", "name": name, "actions": ["pull", "push"]} for name in access]
    claims = {
        "iss": "own",
        "aud": "own",
        "exp": int(time.time()) + 3600,
        "nbf": 0,
        "access": rights,
    }
    head = {"typ": "JWT", "alg": "RS256", "x5c": [certificate]}
    signed = b".".join(part(json.dumps(each).encode()) for each in (head, claims))
    sign = [tool("openssl"), "dgst", "-sha256", "-sign", folder / "key.pem"]
    whole = signed + b"." + part(subprocess.check_output(sign, input=signed))
    return json.dumps({"token": whole.decode()}).encode()


def layer(target):
    return archives.tar({"usr/lib/a.so": library(fatbin("k", target))}, "gzip")


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("registry"), free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=own -keyout key.pem -out cert.pem"
    subprocess.run([tool("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    names = "open", "closed", "spoilt"
    write(folder / "www", {"token": token(folder, *names[::2]), "all": token(folder, *names)})
    realm = "location = /token { if ($http_authorization) { rewrite ^ /private/all last; } }"
    with nginx(folder, realm) as tokens:
        auth = {"realm": f"http://127.0.0.1:{tokens}/token", "service": "own", "issuer": "own"}
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "store")}},
            "http": {"addr": f"127.0.0.1:{port}"},
            "auth": {"token": auth | {"rootcertbundle": str(folder / "cert.pem")}},
        }
        write(folder, {"config.yml": json.dumps(settings).encode()})
        with serving(port, tool("docker-registry"), "serve", folder / "config.yml"):
            for name in names:
                push(folder / name, f"docker://127.0.0.1:{port}/{name}:1", name == "spoilt")
            digest = archives.blob_path(layer("sm_75")).rpartition("/")[2]
            (stored,) = (folder / "store").glob(f"**/blobs/*/*/{digest}/data")
            stored.write_bytes(stored.read_bytes()[:-1] + b"x")
            yield f"127.0.0.1:{port}"


def push(folder, address, is_spoilt):
    layout = archives.OciLayout()
    targets = {"linux/amd64": "sm_75" if is_spoilt else "sm_90", "linux/arm64": "sm_87"}
    images = [layout.image([layer(each)], platform=platform) for platform, each in targets.items()]
    write(folder, layout.files([layout.index(images)]))
    copy = ["--insecure-policy", "copy", "--all", "--preserve-digests", "--dest-tls-verify=false"]
    command = [tool("skopeo"), *copy, f"--dest-creds={USER}:{PASSWORD}", f"oci:{folder}", address]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(autouse=True)
def no_logins(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))


def log_in(folder, registry, password):
    auth = base64.b64encode(f"{USER}:{password}".encode()).decode()
    write(folder, {"config.json": json.dumps({"auths": {registry: {"auth": auth}}}).encode()})


@pytest.mark.parametrize(("platform", "target"), [("amd64", "sm_90"), ("arm64", "sm_87")])
def test_an_anonymous_pull_of_one_platform(registry, platform, target):
    image = f"docker://{registry}/open:1"
    assert run("targets", "--list", f"{image}?platform=linux/{platform}").stdout.split() == [target]
    result = run("doctor", image, "--platform", f"linux/{platform}", "--gpu", "sm_90")
    assert result.status == (target != "sm_90")


def test_a_stored_login(registry, tmp_path):
    image = f"docker://{registry}/closed:1"
    for password in (None, f"wrong-{PASSWORD}", PASSWORD):
        if password:
            log_in(tmp_path, registry, password)
        result = run("targets", image, "--json")
        is_refused = password != PASSWORD
        assert (result.status, "login" in result.stderr) == (3 * is_refused, is_refused)
        assert PASSWORD not in result.stdout + result.stderr


def test_only_the_login_that_docker_would_use_is_sent(registry, tmp_path, monkeypatch):
    log_in(tmp_path / ".docker", registry, "stale")
    log_in(tmp_path, f"https://{registry}", PASSWORD)
    write(tmp_path, {".netrc": b"default login other password other", "auth.json": b""})
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    image = f"docker://{registry}/closed:1?platform=linux/amd64"
    assert run("targets", "--list", image).stdout.split() == ["sm_90"]


@pytest.mark.parametrize(
    ("image", "option", "words"),
    [
        ("spoilt:1", "--platform=linux/amd64", "another hash"),
        ("open:2", "--no-cache", "404"),
        ("open:1", "--platform=win_amd64", "only for linux/amd64, linux/arm64"),
        ("open:1", "--max=download_bytes=100", "download_bytes"),
    ],
)
def test_a_failure_is_an_error_and_no_verdict(registry, image, option, words):
    result = run("doctor", f"docker://{registry}/{image}", option, "--gpu=h100")
    assert (result.status, result.stdout, words in result.stderr) == (3, "", True), result.stderr


def test_a_registry_that_is_down():
    result = run("targets", f"docker://127.0.0.1:{free_port()}/open")
    assert (result.status, "cannot pull" in result.stderr) == (3, True)
