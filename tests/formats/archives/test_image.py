import json
import pickle

import pytest

from gpuobj.formats.archives.image import plan_layers
from gpuobj.model.errors import CapacityError, MalformedError
from tests.builders import archives
from tests.builders.archives import FOLDER, Hardlink, OciLayout, Symlink, blob_path, tar
from tests.formats.archives.listing import listing

LAYOUTS = [archives.oci_files, archives.docker_files, archives.old_docker_files]
BOOKKEEPING = ("index.json", "oci-layout", "manifest.json", "config.json")
OLD, NEW = b"old", b"new"
BASE = {"lib/a": OLD, "lib/sub/b": OLD, "libc": OLD}


def final_files(files):
    members, problems = listing(tar(files))
    return sorted(m for m in members if not m[0].endswith(BOOKKEEPING)), problems


def plan(files):
    return plan_layers(files.get, lambda path: path if path in files else None)


CASES = {
    "whiteout": ([BASE, {"lib/.wh.a": b""}], {"lib/sub/b": OLD, "libc": OLD}),
    "whiteout of a folder": ([BASE, {".wh.lib": b""}], {"libc": OLD}),
    "opaque": ([BASE, {"lib/c": NEW, "lib/.wh..wh..opq": b""}], {"lib/c": NEW, "libc": OLD}),
    "opaque root": ([BASE, {"./.wh..wh..opq": b"", "c": NEW}], {"c": NEW}),
    "folders merge": ([BASE, {".": FOLDER, "lib": FOLDER, "lib/c": NEW}], BASE | {"lib/c": NEW}),
    "file over file": ([BASE, {"./lib//a": NEW}], BASE | {"lib/a": NEW}),
    "file over folder": ([BASE, {"lib": NEW}], {"lib": NEW, "libc": OLD}),
    "link over folder": ([BASE, {"lib": Symlink("usr/lib")}], {"libc": OLD}),
    "folder over file": ([{"a": OLD, "b": OLD}, {"a": FOLDER, "b/c": NEW}], {"b/c": NEW}),
    "deleted, then added": ([{"a": OLD}, {".wh.a": b""}, {"a": NEW}], {"a": NEW}),
    "whiteout beside its file": ([{"a": OLD}, {"a": NEW, ".wh.a": b""}], {"a": NEW}),
    "twice in one layer": ([[("a", OLD), ("a", NEW)]], {"a": NEW}),
    "hard link": ([{"a": OLD, "b": Hardlink("a")}], {"a": OLD}),
    "hard link outlives": ([{"a": OLD, "b": Hardlink("./a")}, {".wh.a": b""}], {"b": OLD}),
    "hard link keeps": ([{"a": OLD, "b": Hardlink("a")}, {"a": NEW}], {"a": NEW, "b": OLD}),
    "hard link down": ([{"a": OLD}, {"b": Hardlink("a")}, {".wh.a": b""}], {"b": OLD}),
    "both names deleted": ([{"a": OLD, "b": Hardlink("a")}, {".wh.a": b"", ".wh.b": b""}], {}),
    "layer listed twice": ([{"a": OLD}, {"a": NEW, "b": NEW}, {"a": OLD}], {"a": OLD, "b": NEW}),
    "empty layer": ([BASE, {}], BASE),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("layers", "expected"), CASES.values(), ids=CASES)
def test_the_final_file_system(layout, layers, expected):
    assert final_files(layout([tar(layer) for layer in layers])) == (sorted(expected.items()), [])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_shared_layers_file_counts_once_if_any_image_keeps_it(layout):
    base = tar({"a": OLD, "b": OLD, "c": OLD})
    first, second = tar({".wh.a": b"", ".wh.b": b""}), tar({".wh.a": b""})
    assert final_files(layout([base, first], [base, second])) == ([("b", OLD), ("c", OLD)], [])


def test_images_that_stack_layers_in_opposite_orders_say_so():
    old, new = tar({"a": OLD}), tar({"a": NEW})
    files, (problem,) = final_files(archives.oci_files([old, new], [new, old]))
    assert files == [("a", NEW), ("a", OLD)]
    assert "may be counted" in problem


def test_platforms_are_all_read_and_attestations_are_not():
    layout = OciLayout()
    platforms = [layout.image([tar({"a": OLD}, "gzip")]), layout.image([tar({"a": NEW}, "zstd")])]
    attestation = layout.image([b'{"predicate": {}}'], "application/vnd.in-toto+json")
    files = layout.files([layout.index([*platforms, attestation])])
    assert final_files(files) == ([("a", NEW), ("a", OLD)], [])


def test_a_layout_one_folder_down():
    files = archives.oci_files([tar(BASE), tar({".wh.lib": b""})])
    assert final_files({f"./image/{n}": c for n, c in files.items()}) == ([("libc", OLD)], [])


def test_a_missing_upper_layer_is_named_and_so_is_its_effect():
    upper = tar({".wh.a": b""})
    files = archives.docker_files([tar({"a": OLD}), upper])
    del files[blob_path(upper)]
    members, (missing, effect) = final_files(files)
    assert members == [("a", OLD)]
    assert blob_path(upper) in missing
    assert "may be counted" in effect


def test_a_cut_upper_layer_casts_doubt_on_those_below():
    _, (cut, effect) = final_files(archives.oci_files([tar(BASE), tar({"a": NEW})[:1024]]))
    assert cut.startswith("truncated:")
    assert "may be counted" in effect


def test_an_absent_platform_is_a_gap_unless_docker_left_it_out():
    layout, layer = OciLayout(), tar({"a": OLD})
    absent = OciLayout().image([])
    files = layout.files([layout.image([layer]), absent])
    members, (problem,) = final_files(files)
    assert members == [("a", OLD)]
    assert absent["digest"].removeprefix("sha256:") in problem
    assert final_files(archives.docker_files([layer]) | files) == ([("a", OLD)], [])


@pytest.mark.parametrize("manifest", [b'{"name": "app"}', b"[" * 100_000, b"\xff"], ids=range(3))
def test_another_manifest_json_makes_no_image(manifest):
    files = {"manifest.json": manifest, "blobs/a": OLD}
    assert listing(tar(files)) == (list(files.items()), [])


def test_with_a_broken_index_the_layers_are_plain_members():
    layer = tar(BASE)
    members, (problem,) = final_files(archives.oci_files([layer]) | {"index.json": b"{"})
    assert (blob_path(layer), layer) in members
    assert problem.startswith("malformed: index.json")


def test_a_folders_plan_runs_top_down_and_survives_pickling():
    layers = [tar(BASE), tar({".wh.lib": b""})]
    files = archives.oci_files(layers)
    planned = pickle.loads(pickle.dumps(plan(files)))
    assert [path for path, _ in planned] == [blob_path(layer) for layer in reversed(layers)]
    assert [listing(files[path], reader) for path, reader in planned] == [
        ([], []),
        ([("libc", OLD)], []),
    ]


@pytest.mark.parametrize("path", ["../a", "/a", "a/../../b", "C:/a", "a\\..\\..\\b"])
def test_no_path_leaves_the_folder(path):
    saved = {"manifest.json": json.dumps([{"Config": "", "Layers": [path]}]).encode()}
    for files in (saved, OciLayout().files([{"digest": f"sha256:{path}"}])):
        with pytest.raises(MalformedError, match=r"bad (path|digest)"):
            plan(files)


def test_an_index_that_lists_itself_ends():
    files = OciLayout().files([{"digest": "sha256:self"}])
    assert plan(files | {"blobs/sha256/self": files["index.json"]}) == []


def test_too_many_layers_are_refused():
    with pytest.raises(CapacityError, match="4,096"):
        plan(archives.oci_files([b""] * 5000))


def two_platforms():
    layout, shared = OciLayout(), tar({"data": OLD})
    own = {"linux/amd64": tar({"a": OLD}), "linux/arm/v7": tar({"a": NEW})}
    images = [layout.image([shared, layer], platform=name) for name, layer in own.items()]
    return layout.files([layout.index(images)]), images[1], own["linux/arm/v7"]


def test_each_platform_has_paths_of_its_own():
    assert final_files(two_platforms()[0]) == (
        [
            ("linux/amd64!a", OLD),
            ("linux/amd64!data", OLD),
            ("linux/arm/v7!a", NEW),
            ("linux/arm/v7!data", OLD),
        ],
        [],
    )


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_platform_that_was_not_pulled_is_no_gap(has_manifest):
    files, manifest, layer = two_platforms()
    del files[blob_path(layer)]
    if not has_manifest:
        del files["blobs/" + manifest["digest"].replace(":", "/")]
    assert final_files(files) == ([("a", OLD), ("data", OLD)], [])


def test_a_platform_that_lacks_one_of_its_own_layers_is_a_gap():
    layout, lost = OciLayout(), tar({"b": NEW})
    whole = layout.image([tar({"a": OLD})], platform="linux/amd64")
    files = layout.files([whole, layout.image([lost, tar({"a": NEW})], platform="linux/arm64")])
    del files[blob_path(lost)]
    assert blob_path(lost) in final_files(files)[1][0]


def test_a_legacy_image_one_folder_down():
    files = archives.old_docker_files([tar(BASE), tar({".wh.lib": b""})])
    assert final_files({f"image/{n}": c for n, c in files.items()}) == ([("libc", OLD)], [])
