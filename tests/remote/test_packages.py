"""Packages that are judged before they are installed, from an index that nginx serves."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
from typing import NamedTuple

import pytest

import gpuobj
from tests.builders import archives
from tests.command import run
from tests.doctor.sites import Site
from tests.gpu_code import fatbin, library
from tests.remote.servers import PASSWORD, USER, free_port, nginx
from tests.trees import write

pytestmark = pytest.mark.oracle
PYTHON = f"3.{sys.version_info.minor}"
RUNS = b"import os; open(os.environ['RAN'], 'w')"
MOVED = "location /moved/ { rewrite ^/moved/(.*) http://127.0.0.2:$server_port/files/$1; }"


def wheel(name, version, files, requires=(), tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata = "\n".join([*fields, *(f"Requires-Dist: {each}" for each in requires), ""]).encode()
    about = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    files = files | {f"{stem}.dist-info/METADATA": metadata, f"{stem}.dist-info/WHEEL": about}
    digests = {
        at: base64.urlsafe_b64encode(hashlib.sha256(data).digest()) for at, data in files.items()
    }
    lines = (f"{at},sha256={digests[at].decode()[:-1]},{len(files[at])}\n" for at in files)
    files[f"{stem}.dist-info/RECORD"] = "".join(lines).encode()
    return name, f"{stem}-{tag}.whl", archives.zip_archive(files), metadata


def sdist(name, version, project):
    files = {f"{name}-{version}/pyproject.toml": project, f"{name}-{version}/setup.py": RUNS}
    return name, f"{name}-{version}.tar.gz", archives.tar(files, "gzip"), None


def frame(minor):
    """Each release up to 1.4 has sm_70, and those from 1.11 on are for CUDA 13."""
    major = 13 if minor >= 11 else 12
    code = fatbin("a b", *["sm_70"] * (minor <= 4), "sm_80", "sm_90", toolkit=10 * major)
    files = {"frame/libframe.so": library(code, needs=[f"libcublas.so.{major}"])}
    return wheel("frame", f"1.{minor}", files, [f"nvidia-cublas-cu{major}; os_name == 'posix'"])


def cublas(major):
    code = fatbin("g", *["sm_70"] * (major == 12), "sm_80", "sm_90", toolkit=10 * major)
    return wheel(f"nvidia-cublas-cu{major}", "1.0", {f"nvidia/libcublas.so.{major}": library(code)})


EXTENSION = {"ext/_C.so": library(fatbin("e", "sm_90"), needs=["libframe.so"])}
FILES = [
    *map(frame, range(13)),
    *map(cublas, (12, 13)),
    wheel("ext", "1.0", EXTENSION, ["frame>=1.2"]),
    wheel("other", "1.0", {"o.so": library(fatbin("k", "sm_80"))}, tag="cp39-cp39-win_amd64"),
    wheel("needs-source", "1.0", {}, ["source>=2", "frame"]),
    wheel("source", "0.1", {}),
    wheel("any-source", "1.0", {}, ["source", "frame"]),
    wheel("grown", "1.0", {}),
    wheel("grown", "2.0", {}, ["source>=2", "frame"]),
    wheel("early", "1.0", {"e.so": library(fatbin("k", "sm_90"))}),
    wheel("early", "2.0", {"e.so": library(fatbin("k", "sm_90"))}),
    wheel("early", "3.0rc1", {"e.so": library(fatbin("k", "sm_90"))}),
    sdist("source", "2.0", b""),
    sdist("stub", "1.0", b'[tool.wheel_stub]\nindex_url = "https://wheels.example/"\n'),
]


class Index(NamedTuple):
    folder: object
    url: str

    def requests(self):
        lines = (self.folder / "log").read_text().splitlines()
        (self.folder / "log").write_text("")
        return [line.strip("\0").split() for line in lines]

    def downloads(self):
        whole = (
            path for _, how, path, status, _ in self.requests() if (how, status) == ("GET", "200")
        )
        return [os.path.basename(path) for path in whole if path.endswith(".whl")]

    def with_login(self, password=PASSWORD):
        return self.url.replace("://", f"://{USER}:{password}@") + "/private"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, pages = tmp_path_factory.mktemp("index"), {}
    for name, file, data, metadata in FILES:
        write(folder / "www/files", {file: data, f"{file}.metadata": metadata or b""})
        digest = hashlib.sha256(data).hexdigest()
        for kind, stated, extra in (
            ("simple", digest, 'data-core-metadata="true"' * bool(metadata)),
            ("plain", digest, ""),
            ("wrong", "0" * 64, 'data-core-metadata="true"'),
        ):
            python = f'data-requires-python="!={PYTHON}.0"' if file.startswith("early-2") else ""
            link = f'<a href="../../files/{file}#sha256={stated}" {extra} {python}>{file}</a>'
            page = f"{kind}/{name}/index.html"
            pages[page] = pages.get(page, b"<!DOCTYPE html>") + link.encode()
    write(folder / "www", pages)
    with nginx(folder, MOVED) as port:
        yield Index(folder, f"http://127.0.0.1:{port}")


@pytest.fixture
def index(server, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": f"{server.url}/simple"}
    variables |= {"GPUOBJ_CACHE_DIR": tmp_path / "cache", "TMPDIR": tmp_path / "temporary"}
    variables |= {"XDG_CONFIG_HOME": tmp_path, "RAN": tmp_path / "ran", "UV_HTTP_RETRIES": 0}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "temporary").mkdir()
    server.requests()
    yield server
    assert not (tmp_path / "ran").exists()
    assert not list((tmp_path / "temporary").rglob("*.whl"))


def rows(*arguments, gpu="h100"):
    result = run("doctor", *arguments, "--gpu", gpu, "--json")
    assert result.status in (0, 1), result.stderr
    return [(e["name"], e["version"], e["code"]) for e in result.json["gpus"][0]["packages"]]


NEWEST = [("frame", "1.12", "native"), ("nvidia-cublas-cu13", "1.0", "native")]


@pytest.mark.parametrize("kind", ["simple", "plain"])
def test_the_answer_is_that_of_the_installed_environment(index, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/{kind}")
    assert rows("--install", "frame") == NEWEST
    assert len(index.downloads()) == 2
    before = rows("--install", "frame", gpu="v100")
    assert index.downloads() == []
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target=site", "frame"], check=True
    )
    assert (rows("site"), rows("site", gpu="v100")) == (NEWEST, before)
    remedy = gpuobj.doctor("site", gpus="v100").gpus[0].packages[0].command
    assert (remedy, index.downloads()[2:]) == ("gpuobj suggest frame --gpu sm_70", [])


def test_an_environment_keeps_what_meets_the_requirements(index, tmp_path):
    site = Site(tmp_path / "env")
    for version, expected in (("1.3", ["1.3"]), ("1.1", ["1.12"])):
        folder = site.add("frame", version, {"frame/libframe.so": library(fatbin("k", "sm_80"))})
        (folder / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: frame\nVersion: {version}\n"
        )
        found = rows(site.prefix, "--install", "ext")
        assert [each[1] for each in found if each[0] == "frame"] == expected
        assert (("frame", "1.3", "no-code") in found) == (version == "1.3")
        assert ("ext", "1.0", "native") in found
        subprocess.run(["rm", "-r", folder], check=True)


def chosen_by_pip():
    pip = [sys.executable, "-m", "pip", "install", "-qI", "--dry-run", "--report=-", "-rr.txt"]
    chosen = (each["metadata"] for each in json.loads(subprocess.check_output(pip))["install"])
    return {each["name"]: each["version"] for each in chosen}


def test_a_file_of_requirements_as_people_save_it(index, tmp_path):
    files = {"r.txt": "# mine\r\n-r more/base.txt\r\n-e .\r\n".encode("utf-8-sig")}
    write(tmp_path, files | {"more/base.txt": b"frame \\\n  ==1.12  # pinned\n"})
    write(tmp_path, {"setup.py": f"open({str(tmp_path / 'ran')!r}, 'w')".encode()})
    assert rows("-r", "r.txt") == [(".", None, "not-judged"), *NEWEST]


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("# from C:\\work\\\nearly", {}),
        ("early\\\r==1.0\r", {}),
        ("--pre --prefer-binary\nearly", {}),
        ("early==${WANTED}", {"WANTED": "1.0"}),
        ("-i {url}/simple\nearly", {"PIP_INDEX_URL": "{url}/wrong"}),
        ("--no-index -f '{folder}/www/files'\nearly", {"PIP_INDEX_URL": "http://127.0.0.1:1"}),
        ("early", {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "{login}/simple/early/"}),
    ],
)
def test_a_file_of_requirements_means_what_it_does_to_pip(
    index, tmp_path, monkeypatch, text, variables
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(url=index.url, login=index.with_login()))
    text = text.replace("{url}", index.url).replace("{folder}", str(index.folder))
    write(tmp_path, {"r.txt": text.encode()})
    (row,) = gpuobj.doctor(requirements="r.txt", gpus="h100").gpus[0].packages
    assert {row.name: row.version} == chosen_by_pip()


@pytest.mark.parametrize("line", ["--no-index -e ./app", "--no-index --edit=./app"])
def test_an_editable_project_is_not_built_wherever_it_stands(index, tmp_path, line):
    project = b'[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]\n'
    write(tmp_path / "app", {"pyproject.toml": project, "b.py": RUNS})
    with pytest.raises(gpuobj.UnsupportedError, match="app is source code"):
        gpuobj.doctor(install=[line], gpus="h100")


def test_a_lock_file_may_state_another_kind_of_hash(index, tmp_path):
    _, name, data, _ = frame(12)
    start = 'lock-version = "1.0"\ncreated-by = "x"\n[[packages]]\nname = "frame"\nwheels = '

    def judged(hashed):
        digest = hashlib.sha512(hashed).hexdigest()
        file = f'[{{path = "{name}", hashes = {{sha512 = "{digest}"}}}}]'
        write(tmp_path, {"pylock.toml": (start + file).encode(), name: data})
        return gpuobj.doctor("pylock.toml", gpus="h100").gpus[0].packages[0].version

    assert judged(data) == "1.12"
    with pytest.raises(gpuobj.ChangedError, match="has the hash"):
        judged(b"other")


def test_lock_files(index, tmp_path):
    project = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">={PYTHON}"\n'
    write(tmp_path, {"pyproject.toml": f'{project}dependencies = ["frame"]\n'.encode()})
    uv = [sys.executable, "-m", "uv", "-q", "--no-cache"]
    own = ["--python", sys.executable, "--default-index", f"{index.url}/simple"]
    subprocess.run([*uv, "lock", *own], check=True)
    subprocess.run([*uv, "export", "--frozen", "-o", "pylock.toml"], check=True)
    assert rows("uv.lock") == rows("pylock.toml") == NEWEST


def test_another_python_and_platform(index):
    other = "--python-version", "3.9", "--platform", "win_amd64"
    assert rows("--install", "other", *other) == [("other", "1.0", "no-code")]
    assert [each[0] for each in rows("--install", "frame", *other)] == ["frame"]


def test_a_wheels_address(index):
    address = f"{index.url}/files/{frame(12)[1]}"
    assert rows(address) == NEWEST
    index.requests()
    result = run("show", address.replace(index.url, index.with_login()), "a", "--json")
    assert (result.json["rows"][0]["name"], len(index.downloads())) == ("a", 1)
    assert PASSWORD not in result.stdout + result.stderr
    assert run("targets", f"{address}#sha256={'0' * 64}").status == 3
    with pytest.raises(gpuobj.AccessDeniedError):
        gpuobj.list_targets(address, roots=".")


@pytest.mark.parametrize("name", ["any-source", "grown"])
def test_no_old_release_is_judged_in_place_of_one_that_would_be_built(index, name):
    assert rows("--install", name) == [("source", None, "not-judged"), *NEWEST]


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        ("--only-binary :all:", {}),
        ("--prefer-binary --no-require-hashes", {}),
        ("--no-binary :all: --only-binary Any_Source,source,frame,nvidia-cublas-cu13", {}),
        ("--only-binary source --no-binary ext,frame --no-binary :none:", {}),
        ("--no-binary ext", {"PIP_ONLY_BINARY": ":all:"}),
        ("", {"PIP_PREFER_BINARY": "1"}),
    ],
)
def test_an_old_wheel_is_judged_where_pip_is_told_to_take_it(
    index, tmp_path, monkeypatch, options, variables
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write(tmp_path, {"r.txt": f"{options}\nany-source".encode()})
    assert chosen_by_pip()["source"] == "0.1"
    assert rows("-r", "r.txt") == NEWEST


def test_a_wheel_that_is_ruled_out_is_not_judged(index, tmp_path):
    write(tmp_path, {"r.txt": b"--no-binary Early\nearly\nframe"})
    assert rows("-r", "r.txt") == [("early", None, "not-judged"), *NEWEST]


def test_an_old_wheel_is_judged_where_it_is_what_is_asked_for(index):
    assert rows("--install", "any-source", "--install", "source<1") == NEWEST


def test_source_code_is_named_and_never_built(index):
    assert rows("--install", "needs-source") == [("source", None, "not-judged"), *NEWEST]
    for name, words in (("stub", "is a stub"), ("source", "only source code")):
        result = run("doctor", "--install", name, "--gpu=h100")
        assert (result.status, words in result.stderr, result.stdout) == (3, True, "")


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX"])
def test_a_login_is_used_and_never_shown(index, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, f"{index.with_login()}/simple")
    result = run("doctor", "--install", "frame", "--gpu=h100", "--json")
    assert (result.status, len(index.downloads())) == (0, 2)
    kept = b"".join(each.read_bytes() for each in (tmp_path / "cache").iterdir())
    assert PASSWORD not in result.stdout + result.stderr + kept.decode("latin-1")


def test_an_address_keeps_its_login_when_it_goes_into_an_environment(index, tmp_path):
    site = Site(tmp_path / "env")
    site.add("plain", "1.0", {"plain.py": b""})
    assert rows(site.prefix, f"{index.with_login()}/files/{frame(12)[1]}") == NEWEST


@pytest.mark.parametrize("as_index", [False, True])
def test_a_password_that_is_not_encoded_is_not_shown(index, monkeypatch, as_index):
    address = index.with_login("first/second")
    if as_index:
        monkeypatch.setenv("PIP_INDEX_URL", address)
    with pytest.raises(gpuobj.GpuobjError) as raised:
        gpuobj.doctor(install=["frame" if as_index else f"{address}/{frame(12)[1]}"], gpus="h100")
    assert not re.search("first|second", str(raised.value))


def test_a_login_follows_no_redirect_to_another_host(index):
    address = index.with_login().replace("/private", f"/moved/{frame(12)[1]}")
    assert run("targets", address).status == 0
    assert {(each[0], each[4]) for each in index.requests()} == {
        ("127.0.0.1", USER),
        ("127.0.0.2", "-"),
    }


@pytest.mark.parametrize("command", [["doctor", "--install"], ["suggest"]])
@pytest.mark.parametrize("fault", ["login", "hash", "package", "network", "limit"])
def test_a_failure_is_an_error_and_no_verdict(index, monkeypatch, command, fault):
    url, words = {
        "login": (f"{index.with_login('wrong-' + PASSWORD)}/simple", "login was refused"),
        "hash": (f"{index.url}/wrong", "hash"),
        "package": (f"{index.url}/files", "not found"),
        "network": (f"http://127.0.0.1:{free_port()}/simple", "onnect"),
        "limit": (f"{index.url}/simple", "download_bytes"),
    }[fault]
    monkeypatch.setenv("PIP_INDEX_URL", url)
    limit = ["--max=download_bytes=100"] * (fault == "limit")
    result = run(*command, "frame", "--gpu=h100", *limit)
    assert (result.status, result.stdout, words in result.stderr) == (3, "", True), result.stderr
    assert PASSWORD not in result.stderr


def test_the_newest_release_that_works_is_found_with_few_downloads(index):
    answer = gpuobj.suggest("frame", gpus="v100")
    assert (answer.version, answer.command) == ("1.4", "python -m pip install frame==1.4")
    statuses = {each.version: each.status for each in answer.tried}
    assert [statuses[each] for each in ("1.12", "1.11", "1.5", "1.4")] == [
        *("ruled-out", "ruled-out", "fail", "ok")
    ]
    downloads = index.downloads()
    assert (len(downloads) <= 7, frame(11)[1] in downloads) == (True, False)
    assert gpuobj.suggest("frame", gpus="h100", driver=535).version == "1.10"


def test_no_release_works_on_a_gpu_that_is_newer_than_all(index):
    result = run("suggest", "frame", "--gpu=rtx5090", "--json")
    assert (result.status, result.json["version"], len(index.downloads())) == (1, None, 1)


@pytest.mark.parametrize("start", ["", "frame @ "])
def test_an_address_is_no_name_to_search_for(index, start):
    with pytest.raises(gpuobj.RequestError, match="not the name") as raised:
        gpuobj.suggest(f"{start}{index.with_login()}/files/{frame(3)[1]}", gpus="h100")
    assert PASSWORD not in str(raised.value)


def test_a_missing_extra_says_how_to_add_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "uv", None)
    with pytest.raises(gpuobj.NotFoundError, match=r"\[remote\]"):
        gpuobj.doctor(install="frame", gpus="h100")
