import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsam import AgentsamError
from agentsam.control import knowledge
from agentsam.knowledge import Repository, merkle
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.database import KEPT_GENERATIONS
from agentsam.knowledge.documents import outline_of
from agentsam.system.project import Project
from tests.support import git, make_repository, write_files


def indexed(root):
    with IndexedFolder(Project(root)).reading() as generation:
        return generation.paths


def answers(root, *questions):
    repository = Repository(root)
    repository.index()
    return [repository.retrieve(question).evidence for question in questions]


def fresh_copy(root, tmp_path_factory):
    copy = tmp_path_factory.mktemp("fresh") / "copy"
    return shutil.copytree(root, copy, ignore=shutil.ignore_patterns(".agentsam", "agentsam"))


def test_the_published_merkle_vectors_hold(tmp_path):
    root = "sha256:6ce8ca443f3cf6c719c5cb9acc121403addf3f499eefa3db25edacf2c7fe0f94"
    assert Repository(tmp_path).index().merkle_root == root
    leaf = "sha256:831db02286b8511feabdd6cafb95c311548a91264cb86e4b9cdc56febee5ec72"
    assert merkle.digest("file", b"hello\n") == leaf
    write_files(tmp_path, {"hello.txt": "hello\n", "node_modules/x.js": "x"})
    (tmp_path / "empty").mkdir()
    root = "sha256:c63f668abf314a79317d635bb88a31a680d4b8c3549fa5960ea6ce9be930d80f"
    assert Repository(tmp_path).index().merkle_root == root


def test_only_changed_content_is_parsed(shop):
    first = Repository(shop).index()
    assert (first.files_parsed, first.published) == (7, True)
    for file in shop.rglob("*.py"):
        file.touch()
    again = Repository(shop).index()
    assert (again.files_parsed, again.published) == (0, False)
    assert again.generation_id == first.generation_id
    (shop / "shop/pets.py").rename(shop / "shop/animals.py")
    write_files(shop, {"shop/prices.py": "def discount(basket):\n    return 1\n"})
    edited = Repository(shop).index()
    assert (edited.files_parsed, edited.published) == (1, True)


def test_an_edit_that_keeps_size_and_time_is_seen(shop):
    repository, file = Repository(shop), shop / "shop/pets.py"
    for word in ("aaa", "bbb", "ccc"):
        before = file.stat()
        file.write_text(f"def {word}(): ...\n")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        repository.index()
        assert repository.retrieve(word).evidence[0].symbol == word


def test_other_generations_do_not_change_the_ranking(tmp_path, tmp_path_factory):
    words = ["alpha", "beta", "gamma", "delta"]
    files = {f"f{n}.py": f"x = '{f'{words[n % 4]} ' * (n + 1)}'\n" for n in range(14)}
    root = make_repository(tmp_path, files)
    write_files(root, {f"noise/{n}.py": f"alpha = {n}\n" for n in range(60)})
    Repository(root).index()
    shutil.rmtree(root / "noise")
    (incremental,) = answers(root, "alpha beta gamma")
    assert len(incremental) == 10
    assert [incremental] == answers(fresh_copy(root, tmp_path_factory), "alpha beta gamma")


def test_old_generations_are_pruned_with_their_content(shop, tmp_path_factory):
    worktree = tmp_path_factory.mktemp("worktree") / "other"
    git(shop, "worktree", "add", "-q", worktree)
    kept = Repository(worktree).index().generation_id
    repository = Repository(shop)
    for n in range(3 * KEPT_GENERATIONS):
        write_files(shop, {"shop/pets.py": f"def version{n}(): ...\n"})
        repository.index()
    stored = [g["generationId"] for g in knowledge.generations(Project(shop))]
    assert len(stored) <= 2 * KEPT_GENERATIONS and kept in stored
    assert not list(IndexedFolder(Project(shop)).database.postings("version0"))
    assert Repository(worktree).retrieve("feed").evidence[0].path == "shop/pets.py"
    write_files(shop, {"shop/pets.py": "def version0(): ...\n"})
    assert repository.index().files_parsed == 1
    assert repository.retrieve("version0").evidence[0].symbol == "version0"


def test_publishing_over_an_unexpected_head_is_refused(shop):
    checkout = IndexedFolder(Project(shop))
    checkout.update()
    database, name = checkout.database, checkout.source.name
    old = database.head(name)
    write_files(shop, {"new.py": "x = 1\n"})
    newest = checkout.update().generation_id
    with pytest.raises(AgentsamError, match="published its index first"):
        database.publish(name, old, old, database.manifest(old.generation), {})
    assert database.head(name).generation == newest


def test_simultaneous_builds_parse_each_file_once(shop):
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: Repository(shop).index(), range(4)))
    assert sorted(report.files_parsed for report in reports) == [0, 0, 0, 7]
    assert len({report.generation_id for report in reports}) == 1


def test_an_interrupted_build_keeps_its_work_and_the_old_generation(shop, monkeypatch):
    monkeypatch.setattr("agentsam.knowledge.indexing._BATCH_BYTES", 60_000)
    monkeypatch.setattr("agentsam.knowledge.indexing._BATCHES_PER_COMMIT", 0)
    before = Repository(shop).index().generation_id
    write_files(shop, {f"big/{n}.txt": f"line {n} of text\n" * 4000 for n in range(4)})
    calls = []

    def interrupt(*progress):
        calls.append(progress)
        if len(calls) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Repository(shop).index(interrupt)
    assert Repository(shop).retrieve("discount").receipt["generationId"] == before
    assert Repository(shop).index().files_parsed == 2


def test_files_that_are_left_out_are_listed_with_the_reason(shop, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    write_files(outside, {"a.py": "outside_marker = 1\n"})
    write_files(shop, {"pipe": "", "linked/a.py": "x = 1\n"})
    git(shop, "add", "-A")
    (shop / "pipe").unlink()
    os.mkfifo(shop / "pipe")
    shutil.rmtree(shop / "linked")
    (shop / "linked").symlink_to(outside)
    files = {
        "logo.png": b"\x89PNG\0\0",
        "huge.txt": "word " * 300_000,
        ".env": "TOKEN=1",
        "deploy": "-----BEGIN RSA PRIVATE KEY-----\nabc\n",
        "bundle.js": "a=1;" * 5000,
        os.fsdecode(b"caf\xe9.py"): "x = 1\n",
    }
    write_files(shop, files)
    make_repository(shop / "nested", {"a.py": "x = 1\n"}, commit=False)
    repository = Repository(shop)
    expected = {
        "logo.png": "binary",
        "huge.txt": "too large",
        ".env": "likely a secret",
        "deploy": "likely a secret",
        "bundle.js": "minified",
        "caf\ufffd.py": "name is not UTF-8",
        "pipe": "special file",
        "linked": "symbolic link",
        "linked/a.py": "behind a link",
        "nested": "another repository",
    }
    assert repository.index().skipped == expected
    assert repository.index().skipped == expected
    assert not repository.retrieve("outside_marker").evidence


def test_a_folder_without_git_follows_its_ignore_files(tmp_path):
    files = {".gitignore": "*.log\n!keep.log\n", "a.log": "x", "keep.log": "x", "dist/a.js": "x"}
    write_files(tmp_path, files)
    Repository(tmp_path).index()
    assert indexed(tmp_path) == [".gitignore", "keep.log"]
    assert not (tmp_path / ".git").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_crlf_change_nothing(shop, encoding):
    clean = answers(shop, "checkout total")
    file = shop / "shop/cart.py"
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert answers(shop, "checkout total") == clean


def test_a_damaged_index_says_how_to_rebuild_it(shop):
    Repository(shop).index()
    for file in (shop / ".git/agentsam/knowledge").glob("index-*"):
        file.write_bytes(b"rubbish" * 1000)
    with pytest.raises(AgentsamError, match=r"damaged.*Delete index-"):
        Repository(shop).index()


SOURCES = {
    "python": ("from .a import b\nclass K:\n    def m(self): ...\nX = 1", "K m X", ".a.b"),
    "javascript": (
        "const a = require('./a')\nclass K { m() {} }\nconst f = () => 1",
        "K m f",
        "./a",
    ),
    "typescript": (
        "import {a} from './a'\nexport interface I {}\ntype T = 1\nenum E {}\nclass K {}",
        "I T E K",
        "./a",
    ),
    "go": ('package p\nimport "x/y"\ntype K struct{}\nfunc (k K) M() {}', "K M", "x/y"),
    "rust": (
        "use crate::a::b;\nstruct K;\nimpl K {\nfn m() {} }\ntrait T {}",
        "K m T",
        "crate::a::b",
    ),
    "java": ("import a.B;\nclass K {\nvoid m() {} }\nenum E {}", "K m E", "a.B"),
    "c": ('#include "a.h"\nstruct k { int x; };\nstatic char *f(void) { return 0; }', "k f", "a.h"),
    "cpp": ("#include <a>\nnamespace n { class K {};\nint &K::m() { } }", "K m", "a"),
}


@pytest.mark.parametrize("language", SOURCES)
def test_symbols_and_imports_are_found(language):
    source, names, imported = SOURCES[language]
    definitions, imports = outline_of(source.encode(), language)
    assert [found.name for found in definitions] == names.split()
    assert imports == [imported]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "module A::Post\n  def self.send?\n    x\n  rescue\n    y\n  end\n\n  def b() = 1\nend",
            [("Post", "type", 0, 9), ("send", "function", 1, 6), ("b", "function", 7, 8)],
        ),
        (
            "final class K\n{\n    public static function m(\n        $a\n    ) {\n    }\n}\nm();",
            [("K", "type", 0, 7), ("m", "function", 2, 6)],
        ),
        ("enum class E { A }\n// class of things\nclassify(x)", [("E", "type", 0, 1)]),
    ],
)
def test_other_languages_are_outlined_by_their_keywords(source, expected):
    assert outline_of(source.encode(), "code") == (expected, [])
