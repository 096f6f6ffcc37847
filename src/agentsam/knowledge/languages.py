"""The languages that are parsed, and which of their syntax nodes matter."""

from typing import NamedTuple


class Definition(NamedTuple):
    name: str
    kind: str
    """One of "function", "type" and "variable"."""
    start: int
    end: int
    """Lines, from zero; the end is exclusive."""


class Grammar(NamedTuple):
    functions: set[str]
    """Definitions whose insides are not searched for more, unless they are long."""
    types: set[str]
    variables: set[str]
    imports: dict[str, str]
    """A node's type, and the field that names what it imports ("" for its children)."""


def _grammar(functions: str, types: str, variables: str, **imports: str) -> Grammar:
    return Grammar(set(functions.split()), set(types.split()), set(variables.split()), imports)


def _script() -> Grammar:
    return _grammar(
        "function_declaration generator_function_declaration method_definition function_expression",
        "class_declaration abstract_class_declaration interface_declaration enum_declaration"
        " type_alias_declaration internal_module",
        "variable_declarator assignment_expression public_field_definition",
        import_statement="source",
        export_statement="source",
        call_expression="arguments",
    )


def _c_family() -> Grammar:
    return _grammar(
        "function_definition preproc_function_def",
        "struct_specifier union_specifier enum_specifier class_specifier type_definition"
        " alias_declaration",
        "preproc_def",
        preproc_include="path",
    )


GRAMMARS = {
    "javascript": _script(),
    "typescript": _script(),
    "tsx": _script(),
    "go": _grammar(
        "function_declaration method_declaration",
        "type_spec type_alias",
        "const_spec var_spec",
        import_spec="path",
    ),
    "rust": _grammar(
        "function_item function_signature_item macro_definition",
        "struct_item enum_item union_item trait_item type_item",
        "const_item static_item",
        use_declaration="argument",
        mod_item="name",
    ),
    "java": _grammar(
        "method_declaration constructor_declaration",
        "class_declaration interface_declaration enum_declaration record_declaration"
        " annotation_type_declaration",
        "variable_declarator",
        import_declaration="",
    ),
    "c": _c_family(),
    "cpp": _c_family(),
}

_EXTENSIONS = {
    "python": "py pyi",
    "javascript": "js jsx mjs cjs",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "c": "c",
    "cpp": "h cc cpp cxx hh hpp hxx",
    "prose": "md mdx markdown rst txt adoc",
    "code": "rb php cs kt kts swift scala ex exs erl hs lua zig dart m mm ml clj jl r pl pm sh bash"
    " zsh sql vue svelte pyx proto cu fs groovy nim tf",
}
_LANGUAGE_OF = {suffix: name for name, all in _EXTENSIONS.items() for suffix in all.split()}


def language_of(path: str) -> str:
    """A key of GRAMMARS, or else "python", "code", "prose" or "text"."""
    _, dot, extension = path.rpartition(".")
    return _LANGUAGE_OF.get(extension.lower(), "text") if dot else "text"
