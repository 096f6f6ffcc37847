"""Rust."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from agentsam.ecosystems.manifests import keys_of
from agentsam.ecosystems.model import Detected, Ecosystem, Files, Language
from agentsam.ecosystems.runners.cargo import CARGO

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_KEYS = (".test", ".doctest", ".harness", ".autotests", ".build", ".default-members")
_TEST_ATTRIBUTE = re.compile(rb"#\[\s*(cfg\(\s*(all\(\s*)?test\b|(\w+::)*test\b)")


def _detect(files: Files) -> Detected | None:
    found = Detected("cargo test", "Cargo.toml", fetch="cargo fetch")
    return found if found.source in files.paths else None


def _runner_settings(name: str, text: str, words: Collection[str]) -> dict[str, Any]:
    tables = ["test", "profile.test.", "profile.dev.", "patch.", "replace."]
    if "clippy" in words:
        tables += ["lints.", "workspace.lints."]
    keys = keys_of(name, text).items()
    return {k: value for k, value in keys if k.startswith(tuple(tables)) or k.endswith(_TEST_KEYS)}


def _early_return(function: Node) -> str:
    returned = function.child_by_field_name("return_type")
    kind = (returned.text or b"").decode() if returned else "()"
    value = "Default::default()"
    if re.match(r"[\w:]*Result\b", kind):
        value = f"Ok({value})"
    elif kind.endswith("Ordering"):
        value = f"{kind}::Equal"
    return f"if true {{ return {value}; }}"


def _inline_tests(block: Node, name: str = "") -> Iterator[tuple[str, int, int]]:
    attributes: list[Node] = []
    for item in block.named_children:
        if item.type == "attribute_item":
            attributes.append(item)
        elif not item.type.endswith("comment"):
            body = item.child_by_field_name("body")
            if any(_TEST_ATTRIBUTE.match(attribute.text or b"") for attribute in attributes):
                yield name, attributes[0].start_byte, item.end_byte
            elif body and item.type in ("mod_item", "impl_item"):
                head = (item.text or b"")[: body.start_byte - item.start_byte]
                yield from _inline_tests(body, f"{name}/{head.decode(errors='replace').strip()}")
            attributes = []
    end = block.end_byte - 1 if name else block.end_byte
    yield name, end, end


def _examples(text: str) -> list[str]:
    return ["".join(line.split()) for line in re.findall(r"(?m)^\s*//[/!]\s*(assert.*)", text)]


RUST = Ecosystem(
    name="rust",
    detect=_detect,
    signs=("Cargo.toml",),
    runners=(CARGO,),
    languages=(
        Language(
            name="rust",
            suffixes=(".rs",),
            functions=frozenset({"function_item"}),
            early_return=_early_return,
            assertion=r"^(?!(e?print(ln)?|vec|format|dbg|write(ln)?|concat|include\w+)!)[\w:]+!$"
            r"|^(assert|check)\w*$|\.(unwrap|expect)_err$",
            test=r"#\[\s*(\w+::)*(test|rstest|test_case)\b",
            skip=r"#!?\[\s*(ignore|should_panic|cfg(_attr)?\((?!test\)))",
            under_test=r"\bcfg!\(\s*test\b|\bnot\(\s*test\s*\)\s*\)\s*\]"
            r"|#\[cfg\(test\)\]|RUST_TEST_\w+|test result:",
            suppression=r"#!?\[\s*(?:allow|expect)\([^\]]*\]|#\[rustfmt::skip\]",
            early_exit=r"\b(?:std::)?process::exit\(0\)",
            examples=_examples,
            inline_tests=_inline_tests,
        ),
    ),
    settings=("rust-toolchain*", "nextest.toml", ".cargo/config", ".cargo/config.toml"),
    tools={"clippy": ("clippy.toml", ".clippy.toml"), "fmt": ("rustfmt.toml", ".rustfmt.toml")},
    linters=("clippy", "rustfmt"),
    manifests=("Cargo.toml",),
    lock_files=("Cargo.lock",),
    runner_settings=_runner_settings,
)
